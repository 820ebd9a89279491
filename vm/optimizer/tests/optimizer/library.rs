//! Every graph made from the JDK's own code, under arbitrary histories, passes the verifier after every pass.

use std::hash::BuildHasher;

use merapi_classfile::analysis::FlowGraph;
use merapi_optimizer::ir::Reason;
use merapi_optimizer::vm::{Site, Vm};
use merapi_optimizer::{Level, Options, Request, compile};
use rustc_hash::FxBuildHasher;

use crate::classes;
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

fn compile_all(prefix: &str, level: Level, seed: u32) {
    let (vm, options) =
        (Pretend::new(Arbitrary { seed }), Options { verify: true, explain: true, ..Options::default() });
    let mut compiled = 0;
    for class in classes::library(prefix).iter().filter_map(|name| vm.load(name)) {
        for (&method, code) in vm.methods_of(class).iter().filter_map(|method| Some((method, vm.method(*method).code?)))
        {
            let headers =
                FlowGraph::new(code).blocks.into_iter().filter(|block| block.is_loop_header && !block.is_handler);
            for osr_bci in headers.map(|block| Some(block.start)).chain([None]) {
                compile(&vm, Request { method, osr_bci, level }, &options).unwrap();
                compiled += 1;
            }
        }
    }
    assert!(compiled > 1000, "only {compiled} methods under {prefix}");
}

#[test]
fn the_collections_compile_at_level_1() {
    compile_all("java/util/", Level::Quick, 1);
}

#[test]
fn the_library_compiles_at_level_4() {
    compile_all("java/", Level::Full, 2);
}
