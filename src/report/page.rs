//! Lines of text, styled and safe to show.

use std::fmt::Write;

use anstyle::AnsiColor;

use crate::model::Set;
use crate::model::command::is_invisible;
use crate::model::finding::Severity;
use crate::model::report::Verdict;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Heading,
    Error,
    Warning,
    Good,
    Note,
}

impl Style {
    fn ansi(self) -> anstyle::Style {
        match self {
            Style::Plain => anstyle::Style::new(),
            Style::Heading => anstyle::Style::new().bold(),
            Style::Error => AnsiColor::Red.on_default().bold(),
            Style::Warning => AnsiColor::Yellow.on_default().bold(),
            Style::Good => AnsiColor::Green.on_default().bold(),
            Style::Note => AnsiColor::Cyan.on_default().bold(),
        }
    }
}

impl From<Severity> for Style {
    fn from(severity: Severity) -> Style {
        match severity {
            Severity::Error => Style::Error,
            Severity::Warning => Style::Warning,
            Severity::Note => Style::Note,
        }
    }
}

impl From<Verdict> for Style {
    fn from(verdict: Verdict) -> Style {
        match verdict {
            Verdict::Refused | Verdict::Defective => Style::Error,
            Verdict::Unknown => Style::Warning,
            Verdict::Loads => Style::Good,
        }
    }
}

/// Text in which no character acts on a terminal.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_invisible(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// All text enters a page through [`Page::styled`], and so is escaped.
pub struct Page {
    pub verbose: bool,
    text: String,
    said: Set<String>,
}

impl Page {
    pub fn new(verbose: bool) -> Page {
        Page { verbose, text: String::new(), said: Set::default() }
    }

    pub fn styled(&mut self, parts: &[(Style, &str)]) -> &mut Page {
        for (style, text) in parts {
            let _ = write!(self.text, "{0}{1}{0:#}", style.ansi(), safe(text));
        }
        self.text.push('\n');
        self
    }

    pub fn line(&mut self, text: impl AsRef<str>) -> &mut Page {
        self.styled(&[(Style::Plain, text.as_ref())])
    }

    pub fn labelled(&mut self, style: Style, label: &str, text: &str) -> &mut Page {
        self.styled(&[(style, label), (Style::Plain, ": "), (Style::Plain, text)])
    }

    /// An empty line, unless there is one already or the page is empty.
    pub fn gap(&mut self) -> &mut Page {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self
    }

    /// Columns, padded to their widest cell. One that is empty below its heading is left out.
    pub fn table(&mut self, indent: &str, rows: &[Vec<(Style, String)>]) -> &mut Page {
        self.columns(indent, rows, 1)
    }

    /// A table without headings.
    pub fn rows(&mut self, indent: &str, rows: &[Vec<(Style, String)>]) -> &mut Page {
        self.columns(indent, rows, 0)
    }

    fn columns(&mut self, indent: &str, rows: &[Vec<(Style, String)>], headings: usize) -> &mut Page {
        let width = |text: &str| safe(text).chars().count();
        let columns = rows.first().map_or(0, Vec::len);
        let used = (0..columns).filter(|column| rows.iter().skip(headings).any(|row| !row[*column].1.is_empty()));
        let widths: Vec<(usize, usize)> =
            used.map(|column| (column, rows.iter().map(|row| width(&row[column].1)).max().unwrap_or(0))).collect();
        for row in rows {
            let mut cells: Vec<(Style, String)> = vec![(Style::Plain, indent.to_owned())];
            for (column, widest) in &widths {
                cells.extend([row[*column].clone(), (Style::Plain, " ".repeat(widest + 2 - width(&row[*column].1)))]);
            }
            while cells.last().is_some_and(|(_, text)| text.trim().is_empty()) {
                cells.pop();
            }
            self.styled(&cells.iter().map(|(style, text)| (*style, text.as_str())).collect::<Vec<_>>());
        }
        self
    }

    /// True the first time that it is asked of some text, so that a long fix is printed once.
    pub fn is_new(&mut self, text: &str) -> bool {
        self.said.insert(text.to_owned())
    }

    pub fn finish(mut self) -> String {
        self.text.truncate(self.text.trim_end_matches('\n').len());
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text
    }
}
