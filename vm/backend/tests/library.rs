//! The methods of `java.base`, under arbitrary histories, pass our verifier after every pass and then Cranelift's.
//! `MERAPI_LIBRARY_STEP=1` takes every class instead of a sample.

#[path = "../../optimizer/tests/optimizer/classes.rs"]
mod classes;
#[path = "../../optimizer/tests/optimizer/pretend.rs"]
mod pretend;

use std::hash::BuildHasher;
use std::mem::offset_of;

use merapi_backend::{Backend, Entry, Environment, Error, native_isa, vector_unit};
use merapi_classfile::analysis::FlowGraph;
use merapi_layout::class::ClassHead;
use merapi_optimizer::ir::Reason;
use merapi_optimizer::vm::{ClassId, ObjectId, Site, Vm};
use merapi_optimizer::{Level, Options, Request, compile};
use rustc_hash::FxBuildHasher;

use crate::pretend::{History, Pretend};

struct Arbitrary {
    seed: u32,
}

impl Arbitrary {
    fn choose(&self, site: Site, question: u8, choices: u64) -> u64 {
        FxBuildHasher.hash_one((self.seed, site, question)) % choices
    }
}

impl History for Arbitrary {
    fn branch_counts(&self, site: Site) -> [u32; 2] {
        [[0, 0], [0, 900], [900, 0], [20, 900], [20, 900], [900, 20], [500, 500], [1, 5000]]
            [self.choose(site, 0, 8) as usize]
    }

    fn was_handler_entered(&self, handler: Site) -> bool {
        self.choose(handler, 1, 2) == 0
    }

    fn has_failed(&self, site: Site, reason: Reason) -> bool {
        self.choose(site, 2 + reason as u8, 8) == 0
    }
}

struct Anywhere;

impl Environment for Anywhere {
    fn supertype_offset(&self, class: ClassId) -> u32 {
        offset_of!(ClassHead, supertypes) as u32 + 4 * (class.0 % 16)
    }

    fn root_slot(&self, object: ObjectId) -> u32 {
        object.0.wrapping_mul(8)
    }
}

/// The names of the classes of `java.base`, in order.
fn library() -> Vec<Vec<u8>> {
    let entries = classes::IMAGE.locations().map(Result::unwrap).filter(|entry| entry.module == b"java.base");
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.path().strip_suffix(b".class").map(<[u8]>::to_vec)).collect();
    names.retain(|name| name.contains(&b'/'));
    names.sort();
    names
}

fn compile_library(level: Level, usual_step: usize) {
    let step = std::env::var("MERAPI_LIBRARY_STEP").map_or(usual_step, |step| step.parse().unwrap());
    let vm = Pretend::new(Arbitrary { seed: level as u32 });
    let options = Options { verify: true, explain: true, vector_unit: vector_unit(64), ..Options::default() };
    let (mut backend, mut count, mut bailouts) = (Backend::new(native_isa(true).unwrap()), 0, Vec::new());
    for class in library().iter().step_by(step).map(|name| vm.load(name).unwrap()) {
        for &method in vm.methods_of(class) {
            let Some(code) = vm.method(method).code else { continue };
            let headers =
                FlowGraph::new(code).blocks.into_iter().filter(|block| block.is_loop_header && !block.is_handler);
            for osr_bci in headers.map(|block| Some(block.start)).chain([None]) {
                let entry = if osr_bci.is_some() { Entry::OnStackReplacement } else { Entry::Call };
                let graph = compile(&vm, Request { method, osr_bci, level }, &options).map(|compiled| compiled.graph);
                let name = || {
                    String::from_utf8_lossy(&[vm.class(class).name, vm.method(method).name].join(&b'.')).into_owned()
                };
                match graph.map(|graph| backend.compile(&graph, entry, &Anywhere)) {
                    Ok(Ok(_)) => {}
                    Ok(Err(Error::Cranelift(message))) => panic!("{}: {message}", name()),
                    Ok(Err(Error::TooLarge)) | Err(_) => bailouts.push(name()),
                }
                count += 1;
            }
        }
    }
    println!("{count} methods and loops, of which these bailed out: {bailouts:?}");
    assert!(count > 1000 && bailouts.len() * 1000 < count);
}

#[test]
fn the_library_compiles_at_level_1() {
    compile_library(Level::Quick, 20);
}

#[test]
fn the_library_compiles_at_level_4() {
    compile_library(Level::Full, 5);
}
