//! Undoes what terminals, syslog, JSON, Markdown and HTML do to a message.

use super::terminal;

/// The longest control sequence that is recognized. A hyperlink holds a whole URL.
const LONGEST: usize = 4096;
const LONGEST_TAG: usize = 512;
/// The tags that can stand inside a line. Any other ends one.
const INLINE_TAGS: [&str; 12] = ["a", "b", "code", "em", "font", "i", "mark", "span", "strong", "tt", "u", "wbr"];

/// The bytes that can begin something to undo.
static BEGINS: [bool; 256] = {
    let (mut table, bytes, mut index) = ([false; 256], b"<&\\#^\x07\x0e\x0f\x1b\xc2\xe2", 0);
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

/// Appends `raw` to `out`, and returns how much was used. The rest may be the start of a tag, and must come again.
pub fn append(raw: &[u8], is_last: bool, out: &mut Vec<u8>) -> usize {
    let limit = if is_last { raw.len() } else { raw.len().saturating_sub(LONGEST) };
    let (mut copied, mut next) = (0, 0);
    while next < limit {
        let Some(plain) = raw[next..limit].iter().position(|byte| BEGINS[usize::from(*byte)]) else { break };
        next += plain;
        match undo(&raw[next..raw.len().min(next + LONGEST)]) {
            Some((length, meaning)) => {
                out.extend_from_slice(&raw[copied..next]);
                out.extend(meaning);
                next += length;
                copied = next;
            }
            None => next += 1,
        }
    }
    let used = limit.max(copied);
    out.extend_from_slice(&raw[copied..used]);
    used
}

/// The length of the markup that `text` begins with, and the character that it stands for, if any.
fn undo(text: &[u8]) -> Option<(usize, Option<u8>)> {
    terminal::sequence(text).or_else(|| markup(&text[..text.len().min(LONGEST_TAG)]))
}

fn markup(text: &[u8]) -> Option<(usize, Option<u8>)> {
    match text {
        [b'<', b'/', name @ ..] => tag(name).map(|(length, meaning)| (length + 2, meaning)),
        [b'<', name @ ..] => tag(name).map(|(length, meaning)| (length + 1, meaning)),
        [b'&', ..] => entity(text),
        [b'#', b'0', b'1', b'2' | b'5', ..] => Some((4, Some(b'\n'))),
        [b'#', b'0', b'1', b'1', ..] => Some((4, Some(b' '))),
        [b'\\', b'n' | b'r', ..] => Some((2, Some(b'\n'))),
        [b'\\', b't', ..] => Some((2, Some(b' '))),
        [b'\\', b'u', b'0', b'0', b'2', b'7', ..] => Some((6, Some(b'\''))),
        [b'\\', mark, ..] if mark.is_ascii_punctuation() => Some((2, Some(*mark))),
        [0xc2, 0xa0, ..] => Some((2, Some(b' '))),
        [0xe2, high @ 0x80..=0x88, low @ 0x80..=0xbf, ..] => {
            let character = char::from_u32(0x2000 | u32::from(high & 0x3f) << 6 | u32::from(low & 0x3f))?;
            Some((3, plain(character)?))
        }
        _ => None,
    }
}

/// What a typographer's character stands for, if it is one.
fn plain(character: char) -> Option<Option<u8>> {
    match character {
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => Some(Some(b' ')),
        '\u{200b}'..='\u{200f}' => Some(None),
        '\u{2010}'..='\u{2014}' | '\u{2212}' => Some(Some(b'-')),
        '\u{2018}' | '\u{2019}' => Some(Some(b'\'')),
        '\u{201c}' | '\u{201d}' => Some(Some(b'"')),
        _ => u8::try_from(character).ok().filter(u8::is_ascii).map(Some),
    }
}

fn tag(text: &[u8]) -> Option<(usize, Option<u8>)> {
    let name = &text[..text.iter().position(|byte| !byte.is_ascii_alphanumeric())?];
    if !name.first()?.is_ascii_alphabetic() || !matches!(text[name.len()], b'>' | b'/' | b' ') {
        return None;
    }
    let end = text.iter().position(|byte| matches!(byte, b'>' | b'<' | b'\n')).filter(|end| text[*end] == b'>')?;
    // Attributes have values. Without one, the brackets are the log's own.
    if end > name.len() + 2 && !text[..end].contains(&b'=') {
        return None;
    }
    let is_inline = INLINE_TAGS.iter().any(|inline| name.eq_ignore_ascii_case(inline.as_bytes()));
    Some((end + 1, (!is_inline).then_some(b'\n')))
}

fn entity(text: &[u8]) -> Option<(usize, Option<u8>)> {
    let length = 2 + text[1..].iter().take(10).position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'#')?;
    let entity = str::from_utf8(text[..length].ends_with(b";").then(|| &text[..length])?).ok()?;
    let decoded = html_escape::decode_html_entities(entity);
    let mut characters = decoded.chars();
    let only = characters.next().filter(|_| characters.next().is_none())?;
    Some((length, plain(only)?))
}
