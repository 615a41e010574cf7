//! A terminal's control sequences (ECMA-48), raw or as syslog, JSON, the journal and `cat -v` spell them.

const BELL: u8 = 0x07;
const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;
const ESCAPE: u8 = 0x1b;

/// The length of the sequence that `text` begins with, and the gap that it leaves on the screen, if any.
pub fn sequence(text: &[u8]) -> Option<(usize, Option<u8>)> {
    if let Some((length, BELL | SHIFT_OUT | SHIFT_IN)) = control(text) {
        return Some((length, None));
    }
    let (start, kind) = introducer(text)?;
    let rest = &text[start..];
    let (length, gap) = match kind {
        b'[' => {
            let end = rest.iter().take(64).position(|byte| !matches!(byte, b' '..=b'?'))?;
            let gap = match rest[end] {
                b'C' | b'G' => Some(b' '),
                b'B' | b'E' | b'F' | b'H' | b'd' | b'f' => Some(b'\n'),
                b'@'..=b'~' => None,
                _ => return None,
            };
            (end + 1, gap)
        }
        // Titles, hyperlinks and other strings. One with no end hides nothing.
        b']' | b'P' | b'X' | b'^' | b'_' | b'k' => (string(rest).unwrap_or(0), None),
        // Such as the choice of a character set.
        b' '..=b'/' => {
            let end = rest.iter().take(4).position(|byte| !matches!(byte, b' '..=b'/'))?;
            (matches!(rest[end], b'0'..=b'~').then_some(end + 1)?, None)
        }
        b'D' | b'E' => (0, Some(b'\n')),
        b'0'..=b'~' => (0, None),
        _ => return None,
    };
    Some((start + length, gap))
}

/// The length of a control character in any spelling, and that character.
fn control(text: &[u8]) -> Option<(usize, u8)> {
    let number = |start: usize, digits: usize, radix: u32| {
        let code = u8::from_str_radix(str::from_utf8(text.get(start..start + digits)?).ok()?, radix).ok()?;
        Some((start + digits, code))
    };
    match text {
        [code @ ..b' ', ..] => Some((1, *code)),
        [b'#' | b'\\', b'0', ..] => number(1, 3, 8),
        [b'\\', b'x', ..] => number(2, 2, 16),
        [b'\\', b'u', ..] => number(2, 4, 16),
        [b'^', letter @ (b'[' | b'G' | b'N' | b'O'), ..] => Some((2, letter - b'@')),
        _ => None,
    }
}

/// The length of an escape with the character after it, or of the C1 control that stands for both, and that character.
fn introducer(text: &[u8]) -> Option<(usize, u8)> {
    if let [0xc2, code @ 0x80..=0x9f, ..] = text {
        return Some((2, code - 0x40));
    }
    let (length, _) = control(text).filter(|(_, code)| *code == ESCAPE)?;
    // Where the escape is spelt with a backslash, a backslash is doubled.
    let is_doubled = text[0] == b'\\' && text[length..].starts_with(br"\\");
    Some((length + 1 + usize::from(is_doubled), *text.get(length)?))
}

/// The length of a string with its terminator.
fn string(text: &[u8]) -> Option<usize> {
    for at in 0..text.len() {
        match (control(&text[at..]), introducer(&text[at..])) {
            (Some((length, BELL)), _) | (_, Some((length, b'\\'))) => return Some(at + length),
            (Some((_, b'\n' | b'\r')), _) | (_, Some(_)) => return None,
            _ => {}
        }
    }
    None
}
