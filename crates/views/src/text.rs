//! Numbers and names for people.

use comfy_table::{CellAlignment, Table, presets};

/// A text table. The first `names` columns are aligned left, and the figures after them right.
pub fn table<Row: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = impl ToString>,
    names: usize,
    rows: impl Iterator<Item = Row>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(|it| it.to_string()));
    table.add_rows(rows.map(|row| row.into_iter().map(|it| printable(&it))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if index < names {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

/// A duration in its two largest units, as in `3h05m`.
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

/// The first few items, with "and others" if there are more. Absent if there are none.
pub fn some_of(all: impl Iterator<Item = String>) -> Option<String> {
    let first: Vec<_> = all.take(4).collect();
    match first.len() {
        0 => None,
        4 => Some(format!("{}, and others", first[..3].join(", "))),
        _ => Some(first.join(", ")),
    }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |it| format!("{:.0}%", it * 100.0))
}

pub fn hours(hours: f64) -> String {
    let tenths = (hours * 10.0).round() as u64;
    format!("{}.{}", count(tenths / 10), tenths % 10)
}

/// Like [`hours`], but with two digits for less than an hour, which can be all of a small budget.
pub fn small_hours(amount: f64) -> String {
    if amount <= 0.0 || amount >= 1.0 {
        return hours(amount);
    }
    let decimals = (2..6).find(|it| amount * 10_f64.powi(*it) >= 10.0).unwrap_or(6) as usize;
    format!("{amount:.decimals$}")
}

/// Rewrites a quantity such as `42900m` as `42.9`, which reads better.
pub fn without_millis(text: &str) -> String {
    let millis = text.strip_suffix('m').and_then(|it| it.parse::<i64>().ok());
    millis.map_or_else(|| text.into(), |it| (it as f64 / 1000.0).to_string())
}

pub fn money(amount: f64) -> String {
    let cents = (amount * 100.0).round() as u64;
    format!("{}.{:02}", count(cents / 100), cents % 100)
}

/// Puts an apostrophe before a name that a spreadsheet would take for a formula, a number, a date or a boolean.
pub fn as_text_in_a_spreadsheet(name: &str) -> String {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    let lower = name.to_lowercase();
    let (word, rest) =
        lower.split_at(lower.find(|it: char| !it.is_alphabetic()).unwrap_or(lower.len()));
    let is_month = word.len() >= 3 && MONTHS.split(' ').any(|it| it.starts_with(word));
    let is_date = is_month && !rest.is_empty() && !rest.contains(char::is_alphabetic);
    let is_plain = !word.is_empty() && !is_date && !matches!(&*lower, "true" | "false");
    format!("{}{}", if is_plain { "" } else { "'" }, printable(name))
}

/// Escapes control characters, so that a name from the input cannot move the cursor or start a line.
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
    fn names_stay_text_in_a_spreadsheet() {
        for name in ["=1+1", "@a", "-a", "+a", "007", "1e5", "2026-01", "mar-1", "dec10", "true"] {
            assert_eq!(as_text_in_a_spreadsheet(name), format!("'{name}"));
        }
        for name in ["h100", "team-1", "marketing", "may", "mar-ops"] {
            assert_eq!(as_text_in_a_spreadsheet(name), name);
        }
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\u{1b}[2Jb\n"), r"a\u{1b}[2Jb\n");
    }
}
