//! Sizes and durations as people write them.

use std::time::Duration;

use crate::{Error, invalid};

/// Parses `512m`, `512M`, `512MiB`, `1.5g` or a number of bytes. Units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, Error> {
    let not_a_size = || {
        invalid(
            format!("{text:?} is not a size"),
            "write a positive number with an optional unit, such as 4096, 512m or 1.5g",
        )
    };
    let lower = text.trim().to_ascii_lowercase();
    let digits = lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len());
    let (number, unit) = lower.split_at(digits);
    let shift = match unit.trim() {
        "" | "b" => 0,
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        _ => return Err(not_a_size()),
    };
    let bytes = number.parse::<f64>().map_err(|_| not_a_size())? * (1u64 << shift) as f64;
    if (1.0..i64::MAX as f64).contains(&bytes) { Ok(bytes as u64) } else { Err(not_a_size()) }
}

/// Parses `30s`, `1m30s`, `500ms`, `1.5h` or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    // Lower case, so that `5M` is five minutes and not five months.
    let lower = text.trim().to_ascii_lowercase();
    let duration = match lower.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&lower).ok(),
    };
    duration.filter(|duration| !duration.is_zero() && *duration <= CENTURY).ok_or_else(|| {
        invalid(
            format!("{text:?} is not a duration"),
            "write a positive time such as 90, 30s, 500ms or 1h30m",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_every_common_spelling() {
        for text in ["512m", "512M", "512MiB", "512 MB", "0.5g", "536870912", "512Mi"] {
            assert_eq!(parse_size(text), Ok(512 << 20), "{text}");
        }
        for text in ["", "m", "0", "-1", "1x", "1.2.3k", "99999999999t", "nan"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_are_read_in_every_common_spelling() {
        for text in ["90", "90s", "1m30s", "1M 30S", "1.5m", "90.0", "90000ms"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "soon", "0", "0s", "-3", "inf", "nan", "1e30", "9999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
