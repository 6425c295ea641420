//! SBPL text, with paths kept out of it as parameters.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct Writer {
    text: String,
    paths: Vec<PathBuf>,
    numbers: HashMap<PathBuf, usize>,
}

impl Writer {
    /// Appends a `.sbpl` file, whichever line ends it was checked out with.
    pub(crate) fn fragment(&mut self, fragment: &str) {
        self.gap();
        fragment.lines().for_each(|line| self.line(line));
    }

    pub(crate) fn heading(&mut self, heading: &'static str) {
        self.gap();
        self.line(&format!("; {heading}"));
    }

    pub(crate) fn line(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
    }

    /// The filter `kind`, such as `subpath`, applied to the parameter that holds `path`.
    pub(crate) fn filter(&mut self, kind: &'static str, path: &Path) -> String {
        let number = *self.numbers.entry(path.to_owned()).or_insert_with(|| {
            self.paths.push(path.to_owned());
            self.paths.len() - 1
        });
        format!("({kind} (param \"{}\"))", parameter_name(number))
    }

    /// One rule for many filters. Without a filter it would match everything, so it is left out.
    pub(crate) fn rule(&mut self, head: &'static str, filters: &[String]) {
        if !filters.is_empty() {
            self.line(&format!("({head}\n  {})", filters.join("\n  ")));
        }
    }

    pub(crate) fn finish(self) -> (String, Vec<(String, PathBuf)>) {
        (self.text, (0..).map(parameter_name).zip(self.paths).collect())
    }

    fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }
}

fn parameter_name(number: usize) -> String {
    format!("PATH_{number}")
}
