//! Descriptors and modified UTF-8.

use merapi_classfile::{Kind, MethodDescriptor, descriptor, is_modified_utf8, mutf8};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[test]
fn a_class_name_may_hold_a_parenthesis() {
    let method = MethodDescriptor::new(b"(J[[La)b;Z)La)V;");
    assert_eq!(method.parameters().collect::<Vec<_>>(), [&b"J"[..], b"[[La)b;", b"Z"]);
    assert_eq!((method.parameter_slots(), method.return_kind()), (4, Kind::Reference));
    assert_eq!(method.return_type(), b"La)V;");
}

#[test]
fn methods_read_as_in_source_code() {
    let text = descriptor::external_method(b"a/B", b"m", b"(I[Ljava/lang/String;)[[D");
    assert_eq!(text, "double[][] a.B.m(int, java.lang.String[])");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_java_string_survives_encoding(units in prop::collection::vec(prop_oneof![any::<u16>(), 0..0x900u16], 0..20)) {
        let text = mutf8::from_utf16(units.iter().copied());
        prop_assert!(is_modified_utf8(&text, 61));
        prop_assert_eq!(mutf8::to_utf16(&text), units);
    }

    #[test]
    fn both_encoders_agree(text: String) {
        let encoded = mutf8::from_utf16(text.encode_utf16());
        prop_assert_eq!(&*mutf8::from_str(&text), &encoded);
        prop_assert_eq!(mutf8::to_string(&encoded), text);
    }
}
