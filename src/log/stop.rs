//! make's `*** ... Stop.`, in any language and on any number of rows.
//!
//! Only its last word tells it from a makefile's `$(warning *** ...)`, which good builds print.

/// That word, in the catalogues of GNU make 4.3 and 4.4.
const WORDS: &str = "Stop Alto Arresto Arrêt Berhenti Detido Durdu Dừng Gestopt Konec Pabaiga Parar Pare Schluss Seis \
                     Stannar Zaustavljeno Зупинка Край Останов Стајем 中止 停止 멈춤";
const LONGEST_WORD: usize = 12;
const LONGEST: usize = 2 << 10;
const FULL_STOPS: [char; 2] = ['.', '。'];

/// How much of the text after the stars is the message, up to the end of its last row, if make stops with it.
pub fn length(text: &[u8]) -> Option<usize> {
    let (mut length, mut sentence) = (0, None::<String>);
    for row in text[..text.len().min(LONGEST)].split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        let characters = String::from_utf8_lossy(row);
        if length > 0 && characters.contains("***") {
            return None;
        }
        // A row can end anywhere, in the word too.
        for character in characters.chars().filter(|it| !it.is_whitespace() && *it != '>') {
            if !FULL_STOPS.contains(&character) {
                sentence.iter_mut().for_each(|sentence| sentence.push(character));
            } else if sentence.replace(String::new()).is_some_and(|sentence| is_stop(&sentence)) {
                return Some(length + row.trim_ascii_end().len());
            }
        }
        length += row.len();
    }
    None
}

fn is_stop(sentence: &str) -> bool {
    let is_lost = |it: char| matches!(it, char::REPLACEMENT_CHARACTER | '\u{300}'..='\u{36f}');
    // In an older encoding than UTF-8, or with its accents apart, only its shape is left.
    let is_garbled = sentence.contains(is_lost) && sentence.chars().all(|it| it.is_alphabetic() || is_lost(it));
    sentence.chars().count() <= LONGEST_WORD && (is_garbled || WORDS.split(' ').any(|word| word == sentence))
}

/// Whether make itself lacks a target such as `clean`, which DKMS goes past. Each language has its own quotation marks.
pub fn is_of_cleaning(prefix: &str, message: &str) -> bool {
    let is_of_makefile = prefix.trim_end_matches(':').ends_with(|it: char| it.is_ascii_digit());
    let mut names = message.split(|it: char| !it.is_ascii_alphanumeric() && !"._-/".contains(it));
    !is_of_makefile && names.any(|name| name.ends_with("clean"))
}
