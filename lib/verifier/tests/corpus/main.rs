//! Runs the parser, the verifier and the analyses over real classes, whole and damaged.

mod library;

use library::{CHECKS, Classes, JDK, read_jar, verify};
use merapi_classfile::analysis::{
    FlowGraph, ReferenceMaps, StackDepths, count_monitors, inline_subroutines, locks_in_pairs, null_pointer_message,
};
use merapi_classfile::{ClassFile, Code, Instruction, Kind, mutf8};
use merapi_verifier::Error;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

/// Checks the analyses of a verified class against each other and against what its instructions need. Says whether
/// all its methods lock in pairs.
fn analyse(class: &ClassFile<'_>) -> bool {
    let (pool, mut is_structured) = (class.pool(), true);
    for method in &class.methods {
        let Some(code) = method.code(pool) else { continue };
        let inlined = inline_subroutines(pool, code).unwrap();
        let code = inlined.as_deref().map_or(code, Code::new);
        let (descriptor, is_static) = (method.descriptor(pool), method.access.is_static());
        let counting = (!locks_in_pairs(pool, code)).then(|| count_monitors(pool, code, false)).flatten();
        is_structured &= counting.is_none();
        let code = counting.as_deref().map_or(code, Code::new);
        let depths = StackDepths::new(pool, code, &FlowGraph::new(code));
        let maps = ReferenceMaps::compute(pool, code, descriptor, is_static);
        let mut last_use = None;
        for (bci, instruction) in code.instructions() {
            let Some(depth) = depths.at(bci) else { continue };
            let map = maps.at(bci);
            assert_eq!(map.stack_depth(), depth);
            assert!(depth <= code.max_stack().max(1) && map.stack().all(|slot| slot < depth.into()));
            let top_is_reference = map.stack().last().is_some_and(|slot| slot + 1 == depth.into());
            match instruction {
                Instruction::Load(kind, local) => {
                    assert_eq!(map.locals().any(|slot| slot == local.into()), kind.is_reference());
                }
                Instruction::Store(kind, _) => assert_eq!(top_is_reference, kind.is_reference()),
                Instruction::Return(kind) => {
                    assert!(kind == Kind::Void || top_is_reference == kind.is_reference());
                }
                Instruction::GetField(_) | Instruction::ArrayLength | Instruction::Throw => {
                    assert!(top_is_reference);
                    last_use = Some(bci);
                }
                Instruction::Jsr(_) | Instruction::Ret(_) => panic!("a subroutine is left"),
                _ => {}
            }
        }
        if let Some(bci) = last_use {
            assert!(null_pointer_message(pool, code, descriptor, is_static, bci).unwrap().starts_with("Cannot "));
        }
    }
    is_structured
}

/// Gives the number of classes that had all that they needed to load.
fn accept_all(classes: &Classes) -> usize {
    let accept = |name: &[u8], bytes: &[u8]| {
        let name = mutf8::to_string(name);
        let class = ClassFile::parse(bytes, CHECKS).unwrap_or_else(|error| panic!("{name}: {error}"));
        match verify(&class, classes) {
            Ok(()) => {
                // Kotlin's inline functions call a marker outside their handlers. The copies that run have none.
                let is_template = || bytes.windows(12).any(|text| text == b"InlineMarker");
                assert!(analyse(&class) || is_template(), "{name} would be kept from the optimiser for how it locks");
            }
            Err(Error::Environment(_)) => return false,
            Err(error) => panic!("{name}: {error:?}"),
        }
        true
    };
    classes.iter().filter(|(name, bytes)| accept(name, bytes)).count()
}

#[test]
fn accepts_the_jdk() {
    assert_eq!(accept_all(&JDK), JDK.len());
}

#[test]
fn accepts_the_system_jars() {
    let files = std::fs::read_dir("/usr/share/java").unwrap().map(|entry| entry.unwrap().path());
    let jars = files.filter(|path| !path.is_symlink() && path.extension().is_some_and(|extension| extension == "jar"));
    assert!(jars.map(|jar| accept_all(&read_jar(&jar))).sum::<usize>() > 100);
}

#[test]
fn infers_types_when_a_version_50_file_has_no_stack_maps() {
    for name in ["java/math/BigInteger", "java/io/ObjectInputStream$BlockDataInputStream", "java/util/Formatter"] {
        let mut bytes = JDK[name.as_bytes()].clone();
        let at = bytes.windows(13).position(|text| text == b"StackMapTable").unwrap();
        bytes[at] = b'X';
        let mut class = ClassFile::parse(&bytes, CHECKS).unwrap();
        assert!(
            matches!(verify(&class, &JDK), Err(Error::Verify(message)) if message.starts_with("Expecting a stack"))
        );
        class.version.major = 50;
        verify(&class, &JDK).unwrap();
    }
}

#[test]
fn damaged_classes_are_refused_or_safe_to_analyse() {
    let mut names: Vec<_> =
        JDK.keys().filter(|name| name.starts_with(b"java/util/") && JDK[*name].len() < 8000).collect();
    names.sort();
    let config = Config { cases: 60_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let edits = prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), 0..8u8, 0xa7..=0xa9u8]), 1..4);
    let outcome = TestRunner::new(contextualize_config(config)).run(
        &(any::<Index>(), any::<bool>(), edits),
        |(name, is_old, edits)| {
            let mut bytes = JDK[*name.get(&names)].clone();
            let start = ClassFile::parse(&bytes, CHECKS).unwrap().pool_offsets.into_iter().max().unwrap() as usize;
            // Nearly all damage to the pool is refused at once, so it gets only the third edit.
            for ((place, value), start) in edits.into_iter().zip([start, start, 0]) {
                *place.get_mut(&mut bytes[start..]) = value;
            }
            if is_old {
                bytes[7] = 49;
            }
            if let Ok(class) = ClassFile::parse(&bytes, CHECKS)
                && verify(&class, &Classes::new()).is_ok()
            {
                analyse(&class);
            }
            Ok(())
        },
    );
    outcome.unwrap();
}
