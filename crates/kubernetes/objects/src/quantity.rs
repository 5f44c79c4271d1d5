//! Kubernetes' quantities, such as `500m`, `1.5Gi` and `12e6`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// In thousandths, rounded up as Kubernetes does. `None` if it is malformed or negative.
pub fn millis(Quantity(text): &Quantity) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let power = |prefix: &str, all: &str| all.find(prefix).filter(|_| prefix.len() == 1);
    let (twos, tens) = match (suffix.strip_suffix('i'), power(suffix, "num kMGTPE")) {
        (Some(prefix), _) => (10 * (power(prefix, "KMGTPE")? as u32 + 1), 0),
        (None, Some(place)) => (0, 3 * place as i32 - 9),
        (None, None) if suffix.is_empty() => (0, 0),
        (None, None) => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let (scaled, ten_fold) =
        (digits.saturating_mul(1 << twos), 10u128.saturating_pow(tens.unsigned_abs()));
    Some(if tens < 0 { scaled.div_ceil(ten_fold) } else { scaled.saturating_mul(ten_fold) })
}

/// In its own unit, rounded up.
pub fn units(quantity: &Quantity) -> Option<u64> {
    Some(u64::try_from(millis(quantity)?.div_ceil(1000)).unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read() {
        let read = |text: &str| millis(&Quantity(text.into()));
        assert_eq!(read("2"), Some(2000));
        assert_eq!(read("500m"), Some(500));
        assert_eq!(read("100u"), Some(1));
        assert_eq!(read("3k"), Some(3_000_000));
        assert_eq!(read("1.5Gi"), Some(1500 << 30));
        assert_eq!(read("12e6"), read("12M"));
        assert_eq!(read("1E"), read("1E18"));
        assert_eq!(units(&Quantity("1e999".into())), Some(u64::MAX));
        assert_eq!(["", "-1", "1Qi", "1i", "1.2.3"].map(read), [None; 5]);
    }
}
