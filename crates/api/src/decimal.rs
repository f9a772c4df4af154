//! Decimal numerals of any length, scaled without floating point.

/// An unsigned numeral such as `12`, `1.5`, `1.` or `.5`.
#[derive(Clone, Copy)]
pub(crate) struct Decimal<'a> {
    whole: &'a str,
    fraction: &'a str,
}

pub(crate) struct Scaled {
    /// The whole part, saturating.
    pub whole: i128,
    pub has_remainder: bool,
}

impl<'a> Decimal<'a> {
    /// Splits `text` into the numeral that it starts with and the rest.
    pub fn split_off(text: &'a str) -> Option<(Self, &'a str)> {
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        (!whole.is_empty() || !fraction.is_empty()).then_some((Decimal { whole, fraction }, rest))
    }

    /// Multiplies by `factor` × 10^`exponent`, in time that depends only on the numeral's length.
    pub fn scale(self, factor: u64, exponent: i64) -> Scaled {
        let mut scaled = Scaled { whole: 0, has_remainder: false };
        let mut digits = self.whole.bytes().chain(self.fraction.bytes()).rev();
        let mut place = exponent.saturating_sub(self.fraction.len() as i64);
        let mut carry = 0;
        // Long multiplication, from the last digit to the first and on until the carry is spent.
        while let Some(digit) = digits.next().or((carry > 0).then_some(b'0')) {
            let product = i128::from(digit - b'0') * i128::from(factor) + carry;
            carry = product / 10;
            if place < 0 {
                scaled.has_remainder |= product % 10 != 0;
            } else {
                let weight = 10_i128.saturating_pow(place.min(64) as u32);
                scaled.whole = scaled.whole.saturating_add(weight.saturating_mul(product % 10));
            }
            place = place.saturating_add(1);
        }
        scaled
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
