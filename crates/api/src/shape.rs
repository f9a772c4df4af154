//! The syntaxes that Kubernetes prescribes for names and other short strings.

use crate::Quantity;

/// A syntax, known both as a schema's pattern and as a check that explains itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    DnsLabel,
    DnsSubdomain,
    KindName,
    LabelName,
    LabelValue,
    Quantity,
    PciAddress,
    RootComplex,
    GpuUuid,
    Sha256,
    PerformanceState,
}

impl Shape {
    pub fn with_pattern(pattern: &str) -> Option<Shape> {
        use Shape::*;
        [DnsLabel, DnsSubdomain, KindName, LabelName, LabelValue, Quantity]
            .into_iter()
            .chain([PciAddress, RootComplex, GpuUuid, Sha256, PerformanceState])
            .find(|shape| shape.pattern() == pattern)
    }

    pub fn pattern(self) -> &'static str {
        match self {
            Shape::DnsLabel => r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
            Shape::DnsSubdomain => {
                r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
            }
            Shape::KindName => r"^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$",
            Shape::LabelName => {
                r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
            }
            Shape::LabelValue => r"^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$",
            Shape::Quantity => {
                r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]+))?$"
            }
            Shape::PciAddress => r"^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$",
            Shape::RootComplex => r"^pci[0-9a-f]{4}:[0-9a-f]{2}$",
            Shape::GpuUuid => r"^GPU-[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$",
            Shape::Sha256 => r"^[0-9a-f]{64}$",
            Shape::PerformanceState => r"^P[0-9]+$",
        }
    }

    pub fn max_length(self) -> usize {
        match self {
            Shape::DnsLabel | Shape::KindName | Shape::LabelValue => 63,
            Shape::DnsSubdomain => 253,
            Shape::LabelName => 253 + 1 + 63,
            Shape::Quantity => usize::MAX,
            Shape::PciAddress
            | Shape::RootComplex
            | Shape::GpuUuid
            | Shape::Sha256
            | Shape::PerformanceState => 64,
        }
    }

    pub fn fits(self, text: &str) -> bool {
        text.len() <= self.max_length()
            && match self {
                Shape::DnsLabel => is_dns_word(text),
                Shape::DnsSubdomain => text.split('.').all(is_dns_word),
                Shape::KindName => {
                    text.starts_with(|first: char| first.is_ascii_alphabetic())
                        && is_word(text, b"-")
                }
                Shape::LabelName => match text.split_once('/') {
                    Some((prefix, name)) => {
                        Shape::DnsSubdomain.fits(prefix)
                            && !name.is_empty()
                            && Shape::LabelValue.fits(name)
                    }
                    None => !text.is_empty() && Shape::LabelValue.fits(text),
                },
                Shape::LabelValue => text.is_empty() || is_word(text, b"-_."),
                Shape::Quantity => text.parse::<Quantity>().is_ok(),
                Shape::PciAddress => follows(text, "xxxx:xx:xx.o"),
                Shape::RootComplex => follows(text, "pcixxxx:xx"),
                Shape::GpuUuid => follows(text, "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"),
                Shape::Sha256 => follows(text, &"x".repeat(64)),
                Shape::PerformanceState => text.strip_prefix('P').is_some_and(|digits| {
                    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
                }),
            }
    }

    /// What a string of this shape is called, and how to write one.
    pub fn description(self) -> (&'static str, &'static str) {
        match self {
            Shape::DnsLabel => (
                "name",
                "use up to 63 lower-case letters, digits and `-`, with a letter or digit at each end",
            ),
            Shape::DnsSubdomain => (
                "name",
                "use up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end",
            ),
            Shape::KindName => {
                ("kind", "use up to 63 letters, digits and `-`, starting with a letter")
            }
            Shape::LabelName => (
                "key",
                "use up to 63 letters, digits, `-`, `_` and `.`, after an optional `example.com/`",
            ),
            Shape::LabelValue => (
                "label value",
                "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end",
            ),
            Shape::Quantity => ("quantity", "write it like 8, 500m or 16Gi"),
            Shape::PciAddress => ("PCI address", "write it like 0000:1a:00.0, in lower case"),
            Shape::RootComplex => ("root complex", "write it like pci0000:00, in lower case"),
            Shape::GpuUuid => ("GPU identifier", "write `GPU-` and a UUID in lower case"),
            Shape::Sha256 => ("revision", "write 64 hexadecimal digits in lower case"),
            Shape::PerformanceState => ("performance state", "write it like P0"),
        }
    }
}

/// Whether text matches a template, in which `x` is a lower-case hexadecimal digit and `o` an octal one.
fn follows(text: &str, template: &str) -> bool {
    text.len() == template.len()
        && text.bytes().zip(template.bytes()).all(|(byte, wanted)| match wanted {
            b'x' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            b'o' => matches!(byte, b'0'..=b'7'),
            _ => byte == wanted,
        })
}

/// Whether text is letters and digits, with `punctuation` allowed between them.
fn is_word(text: &str, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.last().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, b"-") && !text.bytes().any(|byte| byte.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_agree_with_the_patterns_that_an_api_server_is_given() {
        let alphabet = ["", "a", "E", "1", "-", "_", ".", "/", "i", "é"];
        let mut texts = vec![String::new()];
        for _ in 0..4 {
            texts = texts
                .iter()
                .flat_map(|text| alphabet.map(|next| format!("{text}{next}")))
                .collect();
        }
        use Shape::*;
        for shape in [DnsLabel, DnsSubdomain, KindName, LabelName, LabelValue, Quantity] {
            let pattern = regex_lite::Regex::new(shape.pattern()).unwrap();
            for text in &texts {
                assert_eq!(shape.fits(text), pattern.is_match(text), "{shape:?} on {text:?}");
            }
        }
    }
}
