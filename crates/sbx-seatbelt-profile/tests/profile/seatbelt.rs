//! A model of Seatbelt that works from the arguments of `sandbox-exec` alone.

use std::collections::HashMap;
use std::ffi::OsString;
use std::iter::Peekable;
use std::path::Path;
use std::str::Chars;

#[derive(Debug)]
enum Expr {
    Word(String),
    Text(String),
    List(Vec<Expr>),
}

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Expr>,
}

pub(crate) struct Seatbelt {
    rules: Vec<Rule>,
    parameters: HashMap<String, String>,
}

impl Seatbelt {
    pub(crate) fn new(args: &[OsString]) -> Self {
        let args: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap()).collect();
        assert_eq!(args[0], "-p");
        let definitions = args[2..].iter().take_while(|arg| **arg != "--");
        let parameters = definitions
            .map(|arg| arg.strip_prefix("-D").unwrap().split_once('=').unwrap())
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let mut forms = parse(&mut args[1].chars().peekable(), None).into_iter();
        assert_eq!(format!("{:?}", forms.next().unwrap()), r#"List([Word("version"), Word("1")])"#);
        Self { rules: forms.map(rule).collect(), parameters }
    }

    /// The narrowest operation that has a matching rule decides, and of its rules the last.
    /// `subject` is a path, a name, `HOST:PORT`, or a process's relation to the sandbox.
    pub(crate) fn allows(&self, operation: &str, subject: impl AsRef<Path>) -> bool {
        let subject = subject.as_ref().to_str().unwrap();
        let families =
            operation.rmatch_indices('-').map(|(at, _)| format!("{}*", &operation[..at]));
        let mut names =
            [operation.to_owned()].into_iter().chain(families).chain(["default".into()]);
        let deciding = names.find_map(|name| {
            self.rules.iter().rev().filter(|rule| rule.operations.contains(&name)).find(|rule| {
                rule.filters.is_empty() || rule.filters.iter().any(|f| self.matches(f, subject))
            })
        });
        deciding.unwrap().allows
    }

    pub(crate) fn reads(&self, path: impl AsRef<Path>) -> bool {
        self.allows("file-read-data", path)
    }

    pub(crate) fn writes(&self, path: impl AsRef<Path>) -> bool {
        self.allows("file-write-data", path)
    }

    fn matches(&self, filter: &Expr, subject: &str) -> bool {
        let Expr::List(items) = filter else { panic!("not a filter: {filter:?}") };
        let (path, value) = (Path::new(subject), || self.value(&items[1]));
        match self.value(&items[0]) {
            "literal" | "global-name" | "sysctl-name" | "target" => subject == value(),
            "sysctl-name-prefix" => subject.starts_with(value()),
            "subpath" => subject == value() || subject.starts_with(&format!("{}/", value())),
            "path-ancestors" => Path::new(value()).ancestors().skip(1).any(|above| above == path),
            "require-all" => items[1..].iter().all(|filter| self.matches(filter, subject)),
            "regex" => {
                let stem = value().strip_prefix('^').unwrap().strip_suffix("[0-9]+$").unwrap();
                subject.strip_prefix(stem).is_some_and(|rest| rest.parse::<u32>().is_ok())
            }
            // The subjects are the host's, so none carries an extension.
            "extension" => false,
            "local" | "remote" if value() == "unix-socket" => self.matches(&items[2], subject),
            "local" | "remote" => {
                let (host, port) = self.value(&items[2]).split_once(':').unwrap();
                assert!(["*", "localhost"].contains(&host), "Seatbelt refuses the host {host}");
                subject.split_once(':').is_some_and(|(its_host, its_port)| {
                    ["*", its_host].contains(&host) && ["*", its_port].contains(&port)
                })
            }
            other => panic!("unknown filter {other}"),
        }
    }

    fn value<'a>(&'a self, expr: &'a Expr) -> &'a str {
        match expr {
            Expr::Word(text) | Expr::Text(text) => text,
            Expr::List(call) => {
                assert_eq!(self.value(&call[0]), "param");
                &self.parameters[self.value(&call[1])]
            }
        }
    }
}

fn rule(form: Expr) -> Rule {
    let Expr::List(items) = form else { panic!("not a rule: {form:?}") };
    let (mut operations, mut filters) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            Expr::Word(word) if filters.is_empty() => operations.push(word),
            Expr::List(_) => filters.push(item),
            other => panic!("misplaced {other:?}"),
        }
    }
    let action = operations.remove(0);
    assert!(["allow", "deny"].contains(&action.as_str()) && !operations.is_empty());
    Rule { allows: action == "allow", operations, filters }
}

fn parse(text: &mut Peekable<Chars<'_>>, end: Option<char>) -> Vec<Expr> {
    let mut items = Vec::new();
    loop {
        match text.next() {
            last @ (None | Some(')')) => {
                assert_eq!(last, end, "unbalanced brackets");
                return items;
            }
            Some('(') => items.push(Expr::List(parse(text, Some(')')))),
            Some(';') => while text.next_if(|c| *c != '\n').is_some() {},
            Some('"') => items.push(Expr::Text(text.take_while(|c| *c != '"').collect())),
            Some('#' | ' ' | '\n') => {}
            Some(first) => {
                let rest = std::iter::from_fn(|| text.next_if(|c| !"() \n".contains(*c)));
                items.push(Expr::Word([first].into_iter().chain(rest).collect()));
            }
        }
    }
}

#[test]
fn the_model_has_seatbelts_precedence() {
    let reads = |rules: &str| {
        Seatbelt::new(&["-p".into(), format!("(version 1) (deny default) {rules}").into()])
            .reads("/a/b")
    };
    assert!(!reads(r#"(allow file-read* (subpath "/a")) (deny file-read* (subpath "/a/b"))"#));
    assert!(reads(r#"(deny file-read* (subpath "/a/b")) (allow file-read* (subpath "/a"))"#));
    assert!(reads(r#"(allow file-read-data (subpath "/a")) (deny file-read* (subpath "/a/b"))"#));
    assert!(reads(r#"(deny file-read-data (subpath "/c")) (allow file-read* (subpath "/a"))"#));
}
