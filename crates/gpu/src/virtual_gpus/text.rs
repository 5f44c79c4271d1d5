//! Decodes text as shells and editors save it.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// Reads UTF-8 or UTF-16, with or without a byte-order mark. Other bytes become U+FFFD.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    // Text that is mostly ASCII has a zero in every other byte as UTF-16, and none as UTF-8.
    let zeros_from = |first| bytes.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let unmarked = if zeros_from(1) > bytes.len() / 4 {
        UTF_16LE
    } else if zeros_from(0) > bytes.len() / 4 {
        UTF_16BE
    } else {
        UTF_8
    };
    // A byte-order mark overrides the guess.
    unmarked.decode(bytes).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "❯ nvidia-smi -q -x";
        for saved in [text.to_owned(), format!("\u{feff}{text}")] {
            let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved.as_bytes(), &little, &big] {
                assert_eq!(decode(bytes), text);
            }
        }
    }

    #[test]
    fn a_stray_byte_spoils_only_itself() {
        assert_eq!(decode(b"caf\xe9.py"), "caf\u{fffd}.py");
    }
}
