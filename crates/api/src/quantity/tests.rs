use std::collections::HashSet;

use super::*;

const MAX: &str = "9223372036854775807";

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[track_caller]
fn assert_prints(cases: &[(&str, &str)]) {
    for (written, canonical) in cases {
        assert_eq!(quantity(written).to_string(), *canonical, "for {written}");
        assert_eq!(quantity(canonical), quantity(written), "for {written}");
    }
}

#[test]
fn decimal_amounts_take_the_largest_exact_suffix() {
    assert_prints(&[("0", "0"), ("-0Gi", "0"), ("+007", "7"), ("1.", "1"), (".5", "500m")]);
    assert_prints(&[("1.5", "1500m"), ("1000", "1k"), ("1100", "1100"), ("2000m", "2")]);
    assert_prints(&[("0.000001", "1u"), ("-1.5G", "-1500M"), ("1000P", "1E"), ("1024", "1024")]);
}

#[test]
fn binary_amounts_stay_binary_where_they_are_whole() {
    assert_prints(&[("1.5Gi", "1536Mi"), ("1024Mi", "1Gi"), ("-2048Ki", "-2Mi"), ("7Ei", "7Ei")]);
    assert_prints(&[("0.5Ki", "512"), ("1.1Ki", "1126400m"), ("0.9765625Ki", "1k")]);
    assert_prints(&[("1.953125Ki", "2000"), ("0.000000000000000001Ei", "1152921505n")]);
}

#[test]
fn exponents_stay_exponents() {
    assert_prints(&[("1e3", "1e3"), ("1E+4", "10e3"), ("12e-1", "1200e-3"), ("5e0", "5")]);
}

#[test]
fn finer_than_a_nano_rounds_away_from_zero() {
    assert_prints(&[("0.1n", "1n"), ("-0.1n", "-1n"), ("1.0000000001", "1000000001n")]);
    assert_prints(&[("1e-999999999", "1e-9"), ("1e-99999999999999999999", "1e-9")]);
    assert_prints(&[(&format!("0.{}1", "0".repeat(100_000)), "1n")]);
}

#[test]
fn huge_amounts_saturate() {
    assert_prints(&[("1e999999999", MAX), ("1e99999999999999999999", MAX), ("0e999999999", "0")]);
    assert_prints(&[("8Ei", MAX), (&"9".repeat(100_000), MAX), ("-10E", &format!("-{MAX}"))]);
    assert_eq!(Quantity::from_units(i128::MAX), quantity(MAX));
    assert_eq!(Quantity::from_milli(i128::MIN).ceil_units(), -i64::MAX);
    assert_eq!(quantity(MAX).ceil_milli(), i64::MAX);
}

#[test]
fn malformed_text_is_refused() {
    for text in
        ["", ".", "-", "--1", "Gi", " 1", "1 ", "1.2.3", "1e", "1e1.5", "1e+-1", "1é", "NaN"]
    {
        assert!(text.parse::<Quantity>().is_err(), "{text:?} was accepted");
    }
}

#[test]
fn common_slips_name_the_unit_that_was_meant() {
    for (text, unit) in
        [("1GB", "G"), ("1GiB", "Gi"), ("1gi", "Gi"), ("1K", "k"), ("1mb", "M"), ("1 m", "m")]
    {
        let message = text.parse::<Quantity>().unwrap_err().to_string();
        assert!(message.ends_with(&format!("did you mean `{unit}`?")), "{message}");
    }
}

#[test]
fn notation_does_not_affect_identity() {
    assert_eq!(HashSet::from(["1Ki", "1024", "1.024e3"].map(quantity)).len(), 1);
    assert!(quantity("1G") < quantity("1Gi"));
}

#[test]
fn binary_falls_back_to_decimal() {
    let printed =
        [0, 1000, 3 << 30, 1_000_000_000].map(|units| Quantity::binary(units).to_string());
    assert_eq!(printed, ["0", "1k", "3Gi", "1G"]);
}

#[test]
fn conversions_round_away_from_zero() {
    assert_eq!(["1001m", "2", "-1n"].map(|text| quantity(text).ceil_units()), [2, 2, -1]);
    assert_eq!(["1n", "1.5"].map(|text| quantity(text).ceil_milli()), [1, 1500]);
    assert_eq!(["100m", "1Ei"].map(|text| quantity(text).to_f64()), [0.1, 2_f64.powi(60)]);
}

#[test]
fn arithmetic_is_exact_and_saturates() {
    assert_eq!(quantity("0.1") + quantity("0.2"), quantity("0.3"));
    assert_eq!((Quantity::ZERO + quantity("1Gi") - quantity("512Mi")).to_string(), "512Mi");
    assert_eq!(quantity(MAX) + Quantity::ONE, quantity(MAX));
    assert_eq!(quantity("1.5") * quantity("-2.5"), quantity("-3.75"));
    assert_eq!(quantity("1n") * quantity("1n"), quantity("1n"));
    assert_eq!(quantity("0.5") * quantity(MAX), quantity("4611686018427387903.5"));
    assert_eq!(quantity(MAX) * quantity("-9E"), Quantity::ZERO - quantity(MAX));
}

#[test]
fn json_numbers_become_strings() {
    let read: Vec<Quantity> = serde_json::from_str(r#"[8, -1, 0.1, 1e300, "1.5Gi"]"#).unwrap();
    assert_eq!(serde_json::json!(read), serde_json::json!(["8", "-1", "100m", MAX, "1536Mi"]));
}
