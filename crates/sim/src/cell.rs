//! One value of a trace, which knows where it came from.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use berth_core::units::{LONGEST_DURATION, Time};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::{InputError, Source};

/// A thousand years, which leaves any sum of times far from overflowing.
const LATEST_SECOND: f64 = 3.2e10;

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub source: &'a Source,
    /// Where its row begins.
    pub offset: usize,
    pub column: &'a str,
    pub text: &'a str,
}

impl<'a> Cell<'a> {
    pub fn error(self, problem: impl Display) -> InputError {
        self.source.error_at(self.offset, self.column, problem)
    }

    pub fn is_not(self, wanted: impl Display) -> InputError {
        let shown: String = self.text.chars().take(40).collect();
        self.error(match shown.as_str() {
            "" => format!("it is empty; write {wanted}"),
            _ if has_three_decimals(&shown) && shown.replace(',', ".").parse::<f64>().is_ok() => {
                format!("{shown:?} could have thousands or decimals; write it another way")
            }
            _ => format!("{shown:?} is not {wanted}"),
        })
    }

    pub fn filled(self) -> Option<Self> {
        (!self.text.is_empty()).then_some(self)
    }

    pub fn name(self) -> Result<&'a str, InputError> {
        self.filled().map(|cell| cell.text).ok_or_else(|| self.is_not("a name"))
    }

    pub fn count(self, range: RangeInclusive<u64>) -> Result<u64, InputError> {
        let whole = |number: f64| (number >= 0.0 && number.fract() == 0.0).then_some(number as u64);
        // `12.000` is twelve in one country and twelve thousand in the next.
        let spelt_otherwise = || whole(self.number().filter(|_| !has_three_decimals(self.text))?);
        let count = self.text.parse().ok().or_else(spelt_otherwise);
        count.filter(|count| range.contains(count)).ok_or_else(|| {
            self.is_not(format!("a plain whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn seconds(self) -> Result<Duration, InputError> {
        let most = LONGEST_DURATION.as_secs_f64();
        let seconds = self.number().filter(|seconds| (0.0..=most).contains(seconds));
        let seconds = seconds.ok_or_else(|| self.is_not("a number of seconds, up to 10 years"))?;
        Ok(Duration::from_millis((seconds * 1000.0).round() as u64))
    }

    /// A time counted from any zero, in units of which `per_second` make a second.
    pub fn offset_time(self, per_second: f64) -> Result<Time, InputError> {
        let seconds = self.number().map(|number| number / per_second);
        let seconds = seconds.filter(|seconds| (0.0..=LATEST_SECOND).contains(seconds));
        let seconds = seconds.ok_or_else(|| self.is_not("a time from 0 to 1,000 years"))?;
        Ok(Time((seconds * 1000.0).round() as i64))
    }

    pub fn date(self) -> Result<Time, InputError> {
        parse_date(self.text).ok_or_else(|| self.is_not("a date such as 2026-03-31 14:00:00"))
    }

    /// Reads decimal commas and groups of thousands, unless the one could be the other.
    pub fn number(self) -> Option<f64> {
        if has_three_decimals(self.text) && self.source.has_decimal_commas() {
            return None;
        }
        let with_comma = || self.text.replacen(',', ".", 1).parse().ok();
        let number = self.text.parse().ok();
        let number = number.or_else(|| with_comma().filter(|_| !has_three_decimals(self.text)));
        number.or_else(|| ungrouped(self.text))
    }
}

/// Whether its only mark could part either thousands or decimals.
fn has_three_decimals(text: &str) -> bool {
    text.split_once(['.', ',']).is_some_and(|(whole, rest)| {
        rest.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0"
    })
}

/// `1,234,567`, `1.234,5` or `1 234`.
fn ungrouped(text: &str) -> Option<f64> {
    let mark = text.chars().find(|c| !c.is_ascii_digit())?;
    let is_point = |c: char| c != mark && matches!(c, '.' | ',');
    let (whole, fraction) = text.split_once(is_point).unwrap_or((text, "0"));
    let groups: Vec<_> = whole.split(mark).collect();
    let is_grouped = (matches!(mark, '.' | ',' | '\'') || mark.is_whitespace())
        && (1..=3).contains(&groups[0].len())
        && groups[1..].iter().all(|group| group.len() == 3);
    let number = format!("{}.{fraction}", groups.concat()).parse().ok();
    number.filter(|_| is_grouped && !has_three_decimals(text))
}

/// Reads Unix seconds, or a date whose day cannot be taken for its month. With no zone it is UTC.
pub fn parse_date(text: &str) -> Option<Time> {
    const DAY_FIRST: [&str; 3] = ["%d.%m.%Y %H:%M:%S", "%d.%m.%Y %H:%M", "%d %b %Y %H:%M:%S"];
    let day_first = || {
        let date = DAY_FIRST.iter().find_map(|form| DateTime::strptime(form, text).ok());
        date.filter(|date| date.year() >= 1970)
    };
    let civil = || text.replace('/', "-").parse().ok().or_else(day_first);
    let unix = || Timestamp::from_second(text.parse().ok().filter(|_| text.len() == 10)?).ok();
    let in_utc = || Offset::UTC.to_timestamp(civil()?).ok();
    let moment = unix().or_else(|| text.parse().ok()).or_else(in_utc)?;
    Some(Time(moment.as_millisecond()))
}
