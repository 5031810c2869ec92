//! Values as Java prints them.

use std::fmt::Display;

use heddle_wire::proto::Resource;

use crate::terminal::{safe_line, zoned};

pub fn or_null(value: Option<impl Display>) -> String {
    value.map_or_else(|| "null".to_owned(), |value| value.to_string())
}

/// Cells between tabs, each padded on the left to its width in UTF-16 units.
pub fn row<const COLUMNS: usize>(widths: [usize; COLUMNS], cells: [impl AsRef<str>; COLUMNS]) -> String {
    let padded = |(cell, width): (String, usize)| " ".repeat(width.saturating_sub(length(&cell))) + &cell;
    cells.map(|cell| safe_line(cell.as_ref())).into_iter().zip(widths).map(padded).collect::<Vec<_>>().join("\t")
}

pub fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The pattern `###.##%`.
pub fn progress(fraction: f32) -> String {
    let digits = format!("{:.2}", f64::from(fraction) * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// The pattern `#.00`, which has no zero before the point.
pub fn hundredths(number: f32) -> String {
    let digits = format!("{number:.2}");
    digits.strip_prefix('0').unwrap_or(&digits).to_owned()
}

/// A `float`, which has an exponent when it is small.
pub fn float(number: f32) -> String {
    if number == 0.0 || number.abs() >= 1e-3 {
        return format!("{number:?}");
    }
    let digits = format!("{number:E}");
    if digits.contains('.') { digits } else { digits.replace('E', ".0E") }
}

/// YARN's usual form of a time.
pub fn date(milliseconds: i64) -> String {
    zoned(milliseconds, "%a %b %d %H:%M:%S %z %Y").filter(|_| milliseconds > 0).unwrap_or_else(|| "N/A".to_owned())
}

pub fn resource(resource: &Resource) -> String {
    let declared =
        crate::names::declared(resource).map(|entry| format!(", {}: {}{}", entry.key, entry.value(), entry.units()));
    format!("<memory:{}, vCores:{}{}>", resource.memory(), resource.virtual_cores(), declared.collect::<String>())
}

/// Puts distinct items in the order of a `HashSet` of their names.
pub fn hash_order<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    let buckets = (items.len() * 4).div_ceil(3).next_power_of_two().max(16);
    items.sort_by_key(|item| {
        let hash = name(item).encode_utf16().fold(0_u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ (hash >> 16)) as usize % buckets
    });
}

/// The members of a `HashSet` of these.
pub fn set(items: &[String]) -> Vec<&str> {
    let mut members = Vec::new();
    for item in items {
        if !members.contains(&item.as_str()) {
            members.push(item.as_str());
        }
    }
    hash_order(&mut members, |member| member);
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_javas_digits() {
        assert_eq!([0.0, 0.1, 0.123_456, 1.0].map(progress), ["0%", "10%", "12.35%", "100%"]);
        assert_eq!([0.0, 0.5, 12.5, -1.0].map(hundredths), [".00", ".50", "12.50", "-1.00"]);
        assert_eq!([0.0, 0.25, 0.0005].map(float), ["0.0", "0.25", "5.0E-4"]);
    }
}
