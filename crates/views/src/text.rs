//! Numbers and names for people.

/// The two largest units, as in `3h05m`.
pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let (minutes, hours, days) = (whole / 60, whole / 3600, whole / 86_400);
    match whole {
        0..60 => format!("{whole}s"),
        60..3600 => format!("{minutes}m{:02}s", whole % 60),
        3600..86_400 => format!("{hours}h{:02}m", minutes % 60),
        _ => format!("{days}d{:02}h", hours % 24),
    }
}

pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn hours(hours: f64) -> String {
    let tenths = (hours * 10.0).round() as u64;
    format!("{}.{}", count(tenths / 10), tenths % 10)
}

/// A name from the input must not be able to move the cursor or start a line.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_their_two_largest_units() {
        let texts = [0.4, 59.6, 3599.0, 11_100.0, 90_000.0].map(duration);
        assert_eq!(texts, ["0s", "1m00s", "59m59s", "3h05m", "1d01h"]);
    }

    #[test]
    fn large_numbers_are_grouped() {
        assert_eq!(hours(1_632_719.66), "1,632,719.7");
        assert_eq!(count(1_000_005), "1,000,005");
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\u{1b}[2Jb\n"), r"a\u{1b}[2Jb\n");
    }
}
