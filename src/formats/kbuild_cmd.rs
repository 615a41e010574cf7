//! The `.NAME.o.cmd` files in which Kbuild notes what each object was made from.

/// The headers that an object was compiled with, in order, with paths as the compiler saw them.
pub fn headers(text: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
    let list = lines.skip_while(|line| !line.starts_with("deps_")).skip(1);
    // `$(wildcard include/config/...)` stands for an option, and ended in `.h` before 5.13.
    let paths = list.filter(|line| !line.starts_with("$(")).map(|line| line.trim_end_matches('\\').trim_end());
    paths.filter(|path| path.ends_with(".h")).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    const TEXT: &str = "cmd_/b/m.o := gcc -c /b/m.c -include forced.h\n\nsource_/b/m.o := /b/m.c\n\n\
        deps_/b/m.o := \\\n  include/linux/a.h \\\n    $(wildcard include/config/smp.h) \\\n  /b/part.c \\\n  \
        /my src/b.h \\\n\n/b/m.o: $(deps_/b/m.o)\n\n$(deps_/b/m.o):\n";

    #[test]
    fn only_the_listed_headers_are_given_however_the_file_was_saved() {
        for text in [TEXT.to_owned(), format!("\u{feff}{}", TEXT.replace('\n', " \r\n\r\n"))] {
            assert_eq!(super::headers(&text), ["include/linux/a.h", "/my src/b.h"]);
        }
    }
}
