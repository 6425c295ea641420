//! Taking the credentials out of a file. Comments go too: one may hold a token that was switched off.

use sbx_credentials::{is_secret, is_secret_name, proxy_without_login, without_logins};
use toml::{Table, Value};

/// Keys whose value is a file of certificates to trust.
const CERTIFICATE_KEYS: &[&str] = &["cafile", "cert", "httpscafilepath", "ssl_verify"];
/// Keys that move a cache. Inside it stays in its usual place, where it is kept.
#[rustfmt::skip]
const CACHE_KEYS: &[&str] = &[
    "cache", "cache-dir", "cache_dir", "cache-folder", "cachefolder", "store-dir", "gocache",
    "gomodcache", "localrepository",
];
/// What ssh needs to reach a host by its short name.
const SSH_KEYS: &[&str] = &["host", "hostname", "hostkeyalias", "port", "proxyjump", "user"];

/// How a file of settings is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A key and its value on each line, with what belongs to it indented below: INI, properties
    /// and plain YAML.
    Lines,
    /// TOML.
    Toml,
    /// Maven's XML.
    Xml,
    /// `ssh_config(5)`.
    Ssh,
}

/// A file without its credentials.
#[derive(Debug, Default)]
pub struct Scrubbed {
    /// What is left.
    pub text: String,
    /// Whether there were any.
    pub had_secrets: bool,
    /// The files of certificates that it names.
    pub certificates: Vec<String>,
    keeps_proxies: bool,
}

impl Format {
    /// `text` without credentials, and without proxies unless it `keeps_proxies`. `None` if it is
    /// malformed.
    pub fn scrub(self, text: &str, keeps_proxies: bool) -> Option<Scrubbed> {
        let mut kept = Scrubbed { keeps_proxies, ..Scrubbed::default() };
        kept.text = match self {
            _ if text.contains('\0') => return None,
            Self::Lines => kept.lines(text),
            Self::Toml => kept.table(text.parse().ok()?).to_string(),
            Self::Xml => kept.xml(text)?,
            Self::Ssh => ssh(text),
        };
        Some(kept)
    }
}

fn ssh(text: &str) -> String {
    let mut is_conditional = false;
    let is_kept = |line: &&str| {
        let key = line.trim().split([' ', '\t', '=']).next().unwrap_or_default().to_lowercase();
        // `Match` can run a program, and what is below it must not join the block above.
        is_conditional = key == "match" || is_conditional && key != "host";
        !is_conditional && SSH_KEYS.contains(&key.as_str())
    };
    text.lines().filter(is_kept).flat_map(|line| [uncommented(line), "\n"]).collect()
}

fn uncommented(line: &str) -> &str {
    [" #", " ;", "\t#"].iter().fold(line, |line, mark| line.split(mark).next().unwrap_or(line))
}

/// A line's key and value. One of npm's keys is a URL and a colon, and then a name.
fn pair(line: &str) -> (&str, &str) {
    let line = line.trim();
    let at = line.find(['=', ' ', '\t']);
    let at = at.or_else(|| line.find(':').filter(|_| !line.contains("//"))).unwrap_or(line.len());
    let quotes = ['"', '\''];
    let value = line[at..].trim_start_matches(['=', ':', ' ', '\t']);
    let key = line[..at].trim_end_matches(':').trim_matches(quotes);
    (key.rsplit([':', '/']).next().unwrap_or(key), value.trim_matches(quotes))
}

fn moves_cache(key: &str, value: &str) -> bool {
    CACHE_KEYS.iter().any(|it| it.eq_ignore_ascii_case(key)) && value.starts_with(['/', '~', '$'])
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

impl Scrubbed {
    /// `text`, which holds `value`, unless the setting stays outside.
    fn setting(&mut self, key: &str, value: &str, text: &str) -> Option<String> {
        let key = key.to_ascii_lowercase();
        // Go's names a mirror.
        let is_proxy = key.contains("proxy") && !key.starts_with("go");
        if is_proxy && !self.keeps_proxies || moves_cache(&key, value) {
            return None;
        }
        let kept = match is_proxy && value.contains('@') {
            true => text.replace(value, &proxy_without_login(value)),
            false => without_logins(text),
        };
        let is_secret = is_secret(&key, &without_logins(value)) || is_secret("", &kept);
        self.had_secrets |= is_secret || kept != text;
        self.certificates.extend(CERTIFICATE_KEYS.contains(&&*key).then(|| value.to_owned()));
        (!is_secret).then_some(kept)
    }

    fn lines(&mut self, text: &str) -> String {
        let is_comment = |line: &str| line.trim_start().starts_with(['#', ';', '!']);
        let lines = text.lines().filter(|line| !line.trim().is_empty() && !is_comment(line));
        let (mut kept, mut dropped) = (Vec::new(), None::<&str>);
        for line in lines.map(uncommented) {
            if dropped.is_some_and(|above| above.ends_with('\\')) {
                dropped = Some(line);
                continue;
            }
            if dropped.is_some_and(|above| indent(line) > indent(above)) {
                continue;
            }
            let (key, value) = pair(line);
            // The value may be on the lines below.
            let is_head = value.is_empty() && !line.contains("//") && is_secret_name(key);
            self.had_secrets |= is_head;
            let line_kept = self.setting(key, value, line).filter(|_| !is_head);
            dropped = line_kept.is_none().then_some(line);
            kept.extend(line_kept);
        }
        // YAML would read a key that has lost all below it as null.
        let mut whole: Vec<String> = Vec::new();
        for line in kept.into_iter().rev() {
            let has_inner = whole.last().is_some_and(|next| {
                indent(next) > indent(&line) || next.trim_start().starts_with('-')
            });
            let key = line
                .trim()
                .strip_suffix(':')
                .filter(|it| !it.contains([' ', '=']) && !it.starts_with(':'));
            whole.extend((has_inner || key.is_none()).then_some(line));
        }
        whole.iter().rev().flat_map(|line| [line, "\n"]).collect()
    }

    /// A key can be a URL too, as in `[patch."https://..."]`.
    fn table(&mut self, table: Table) -> Table {
        let kept = |(key, value): (String, Value)| {
            let is_secret = key == "env" || !key.contains("://") && is_secret_name(&key);
            self.had_secrets |= is_secret;
            let value = self.value(&key, value).filter(|_| !is_secret)?;
            Some((without_logins(&key), value))
        };
        table.into_iter().filter_map(kept).collect()
    }

    fn value(&mut self, key: &str, value: Value) -> Option<Value> {
        Some(match value {
            Value::Table(table) => Value::Table(self.table(table)),
            Value::Array(items) => {
                Value::Array(items.into_iter().map(|it| self.value("", it)).collect::<Option<_>>()?)
            }
            Value::String(text) => Value::String(self.setting(key, &text, &text)?),
            other => other,
        })
    }

    fn xml(&mut self, text: &str) -> Option<String> {
        let document = roxmltree::Document::parse(text).ok()?;
        let root = document.root_element();
        let (mut kept, mut at) = (String::new(), root.range().start);
        for node in root.descendants() {
            let name = node.tag_name().name();
            let value = node.text().filter(|_| node.is_element()).unwrap_or_default().trim();
            let is_secret = name == "server" || is_secret(name, &without_logins(value));
            self.had_secrets |= is_secret || without_logins(value) != value;
            let goes = is_secret
                || moves_cache(name, value)
                || node.is_comment()
                || name == "proxies" && !self.keeps_proxies;
            if goes && node.range().start >= at {
                kept += &text[at..node.range().start];
                at = node.range().end;
            }
        }
        Some(without_logins(&(kept + text.get(at..root.range().end)?)) + "\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_keeps(format: Format, text: &str, parts: &[&str]) {
        for saved in [text.to_owned(), text.replace('\n', "\r\n")] {
            let kept = format.scrub(&saved, true).unwrap().text;
            assert!(!kept.contains("dummy"), "{kept}");
            parts.iter().for_each(|part| assert!(kept.contains(part), "no {part} in {kept}"));
        }
    }

    #[test]
    fn npm_and_pip_keep_their_mirrors_and_lose_their_logins() {
        let npmrc = "registry=https://me:dummy@corp.test/\n//corp.test/:_authToken=dummy\n_auth = dummy\n\
            ;_password=dummy\n@corp:registry=https://b.test/ # dummy\nignore-scripts=true\n\
            key=\"dummy\"\nproxy=me:dummy@c.test:1\n";
        let parts =
            ["registry=https://corp.test/", "@corp:registry", "ignore-scripts=true", "=c.test:1"];
        assert_keeps(Format::Lines, npmrc, &parts);
        let pip = "[global]\nextra-index-url =\n  https://dummy@a.test/\n  https://b.test/\npassword =\n  dummy\ntimeout: 5\n";
        assert_keeps(
            Format::Lines,
            pip,
            &["url =\n  https://a.test/\n  https://b.test/\n", "timeout"],
        );
        assert_keeps(
            Format::Lines,
            "signing.key=dummy\\\ndummy\nrepoPassword:dummy\na=b\n",
            &["a=b"],
        );
        assert_keeps(
            Format::Lines,
            "\"//a.test/:_authToken\" \"dummy\"\nregistry \"x\"\n",
            &["registry"],
        );
    }

    #[test]
    fn a_value_that_ends_in_a_colon_stays_and_a_moved_cache_goes() {
        let pip = "only-binary = :all:\nno-binary =\n  :none:\n";
        let kept = Format::Lines.scrub(&format!("{pip}cache-dir = /data/pip\n"), false).unwrap();
        assert_eq!(kept.text, pip);
        assert_keeps(Format::Lines, "registry=https://me:dummy/x@a.test/\n", &["https://a.test/"]);
    }

    #[test]
    fn yaml_loses_what_would_be_left_empty() {
        let yarn = "npmRegistries:\n  \"//a.test\":\n    npmAuthToken: dummy\nchannels:\n- a\nenableScripts: false\n";
        let kept = Format::Lines.scrub(yarn, false).unwrap();
        assert_eq!(kept.text, "channels:\n- a\nenableScripts: false\n");
    }

    #[test]
    fn a_proxy_comes_along_only_where_it_can_be_reached() {
        let text = "https-proxy=http://a.test\nGOPROXY=https://b.test\n";
        assert_eq!(Format::Lines.scrub(text, true).unwrap().text, text);
        assert_eq!(Format::Lines.scrub(text, false).unwrap().text, "GOPROXY=https://b.test\n");
    }

    #[test]
    fn maven_keeps_its_mirrors_and_loses_its_servers() {
        let settings = "<?xml version=\"1.0\"?><!-- dummy --><settings><!-- dummy -->\n\
            <servers><server><id>a</id><value>dummy</value></server></servers>\
            <mirrors><mirror><url>https://me:dummy@a.test/</url></mirror></mirrors>\
            <properties><gpg.passphrase><![CDATA[dummy]]></gpg.passphrase><b>1</b></properties></settings>";
        assert_keeps(Format::Xml, settings, &["<url>https://a.test/</url>", "<b>1</b>"]);
        assert!(Format::Xml.scrub("<settings>", true).is_none());
    }

    #[test]
    fn ssh_keeps_its_names_for_hosts() {
        let config = "Host a\n HostName a.test\n IdentityFile dummy\nMatch exec dummy\n User dummy\nHost=b\n";
        assert_keeps(Format::Ssh, config, &["Host a\n HostName a.test\nHost=b\n"]);
    }
}
