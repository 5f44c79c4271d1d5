//! Lists of host names in the short form that clusters use: `login,gpu[01-04,09],r[1-2]n[1-8]`.

pub const MOST_HOSTS: usize = 100_000;
const LONGEST_NAME: usize = 253;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HostListError {
    #[error("its brackets do not pair up; write a list such as gpu[01-04,09]")]
    Brackets,
    #[error("{0:?} is not a number or a rising range such as 01-04")]
    Range(String),
    #[error("it may name {MOST_HOSTS} hosts")]
    TooMany,
    #[error("a host's name may have {LONGEST_NAME} characters")]
    TooLong,
}

/// The names in the order written. Commas and spaces both separate them.
pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let mut hosts = Vec::new();
    for pattern in split(list) {
        hosts.extend(expand_pattern(pattern, MOST_HOSTS - hosts.len())?);
    }
    Ok(hosts)
}

/// At the commas and spaces that are outside brackets.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let is_separator = move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    list.split(is_separator).filter(|pattern| !pattern.is_empty())
}

/// A key that puts `n9` before `n10`.
pub fn by_number(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len(), name)
}

fn expand_pattern(mut pattern: &str, most: usize) -> Result<Vec<String>, HostListError> {
    let mut names = vec![String::new()];
    while !pattern.is_empty() {
        let (text, rest) = pattern.split_at(pattern.find('[').unwrap_or(pattern.len()));
        if text.contains(']') {
            return Err(HostListError::Brackets);
        }
        let numbers;
        (numbers, pattern) = match rest.strip_prefix('[').map(|rest| rest.split_once(']')) {
            None => (vec![String::new()], ""),
            Some(Some((ranges, rest))) => (numbers_in(ranges, most / names.len())?, rest),
            Some(None) => return Err(HostListError::Brackets),
        };
        let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
        if longest(&names) + text.len() + longest(&numbers) > LONGEST_NAME {
            return Err(HostListError::TooLong);
        }
        let continued = |name| numbers.iter().map(move |number| format!("{name}{text}{number}"));
        names = names.iter().flat_map(continued).collect();
    }
    if names.len() > most { Err(HostListError::TooMany) } else { Ok(names) }
}

/// Each is as wide as the first of its range.
fn numbers_in(ranges: &str, most: usize) -> Result<Vec<String>, HostListError> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| {
            let is_plain = text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_digit());
            text.parse::<u64>().ok().filter(|_| is_plain)
        };
        let bounds = number(first).zip(number(last)).filter(|(low, high)| low <= high);
        let (low, high) = bounds.ok_or_else(|| HostListError::Range(range.to_owned()))?;
        if high - low >= (most - numbers.len()) as u64 {
            return Err(HostListError::TooMany);
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(numbers)
}

/// The short form, which [`expand`] reads back in the same order.
pub fn compress<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let split = |host: &'a str| {
        let (stem, digits) =
            host.split_at(host.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let number = digits.parse::<u64>().ok().filter(|_| digits.len() < 20);
        Numbered { host, stem, digits, number }
    };
    let hosts: Vec<Numbered<'_>> = hosts.into_iter().map(split).collect();
    let are_kin =
        |a: &Numbered<'_>, b: &Numbered<'_>| a.stem == b.stem && a.number.and(b.number).is_some();
    let family = |family: &[Numbered<'_>]| match family {
        [only] => only.host.to_owned(),
        _ => format!("{}[{}]", family[0].stem, ranges(family).join(",")),
    };
    hosts.chunk_by(are_kin).map(family).collect::<Vec<_>>().join(",")
}

struct Numbered<'a> {
    host: &'a str,
    stem: &'a str,
    digits: &'a str,
    number: Option<u64>,
}

fn ranges(family: &[Numbered<'_>]) -> Vec<String> {
    let follows = |a: &Numbered<'_>, b: &Numbered<'_>| {
        let width = a.digits.len();
        a.number.is_some_and(|number| format!("{:0width$}", number + 1) == b.digits)
    };
    let range = |run: &[Numbered<'_>]| match run {
        [first, .., last] => format!("{}-{}", first.digits, last.digits),
        _ => run[0].digits.to_owned(),
    };
    family.chunk_by(follows).map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_width_and_multiply() {
        let hosts = expand("login, gpu[08-10,3] r[1-2]n[1,2]x").unwrap().join(" ");
        assert_eq!(hosts, "login gpu08 gpu09 gpu10 gpu3 r1n1x r1n2x r2n1x r2n2x");
    }

    #[test]
    fn the_short_form_keeps_order_and_widths() {
        for list in ["n[1-2]", "login,gpu[08-10,3],n9", "n[9-11,011]", "[1-2],a"] {
            assert_eq!(compress(expand(list).unwrap().iter().map(String::as_str)), list);
        }
    }

    #[test]
    fn mistakes_and_huge_lists_are_named() {
        assert_eq!(expand("gpu[1-2"), Err(HostListError::Brackets));
        assert_eq!(expand("gpu1]"), Err(HostListError::Brackets));
        assert_eq!(expand("gpu[4-1]"), Err(HostListError::Range("4-1".into())));
        assert_eq!(expand("gpu[0-4000000000]"), Err(HostListError::TooMany));
        assert_eq!(expand("a[1-1000]b[1-1000]"), Err(HostListError::TooMany));
        assert_eq!(expand("a[1-100000],b"), Err(HostListError::TooMany));
        assert_eq!(expand(&"a[1]".repeat(200)), Err(HostListError::TooLong));
    }
}
