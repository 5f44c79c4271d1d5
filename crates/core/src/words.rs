//! Small pieces of English for messages.

use std::fmt::Display;

/// `1 GPU`, `2 GPUs`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// `a`, `a or b`, `a, b or c`.
pub fn one_of(items: impl IntoIterator<Item = impl Display>) -> String {
    join(items, "or")
}

/// `a`, `a and b`, `a, b and c`.
pub fn all_of(items: impl IntoIterator<Item = impl Display>) -> String {
    join(items, "and")
}

fn join(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    const MOST_SHOWN: usize = 24;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > MOST_SHOWN {
        let rest = items.split_off(MOST_SHOWN - 1);
        items.push(format!("{} more", rest.len()));
    }
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

/// Ascending numbers in the kernel's list form, such as `0-3,8`.
pub fn number_ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let ranges = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

/// A name in lower case, without spaces and punctuation.
pub fn squeezed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
