//! Words, numbers, variables and secrets.

use std::ffi::OsStr;
use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use sbx_policy::{Engine, EngineChoice, Network};
use serde_json::{Value as Json, json};
use toml_edit::Value;

use super::value::{Codec, Input, Writer, os_string, utf8};
use crate::node::{Context, Node};
use crate::values::variable_name;
use crate::{Error, Result, Secret, SecretSource, Variable, invalid, units};

pub(crate) struct Parsed<T, const IS_CONFIDENTIAL: bool = false>(PhantomData<T>);

impl<T: FromStr<Err = Error> + Display, const IS_CONFIDENTIAL: bool> Codec
    for Parsed<T, IS_CONFIDENTIAL>
{
    type Value = T;

    const FORM: &str = "As for the flag";
    const INPUT: Input = if IS_CONFIDENTIAL { Input::Confidential } else { Input::Text };

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<T> {
        node.text()?.trim().parse()
    }

    fn write(value: &T, _: &mut Writer) -> Value {
        value.to_string().into()
    }

    fn schema() -> Json {
        json!({"type": ["string", "integer"]})
    }
}

pub(crate) struct Text;

impl Codec for Text {
    type Value = String;

    const FORM: &str = "Text";

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<String> {
        match node.text()?.trim() {
            "" => Err(invalid("the value is empty", "give one, or remove the key")),
            text => Ok(text.to_owned()),
        }
    }

    fn write(value: &String, _: &mut Writer) -> Value {
        value.into()
    }

    fn parse_flag(word: &OsStr) -> Result<String> {
        utf8(word).map(str::to_owned)
    }
}

pub(crate) struct NamePattern;

impl Codec for NamePattern {
    type Value = String;

    const FORM: &str = "A pattern for variable names";
    const INPUT: Input = Input::Confidential;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<String> {
        variable_name(node.text()?.trim()).map(str::to_owned)
    }

    fn write(value: &String, _: &mut Writer) -> Value {
        value.into()
    }

    fn parse_flag(word: &OsStr) -> Result<String> {
        utf8(word).map(str::to_owned)
    }
}

pub(crate) struct Boolean;

impl Codec for Boolean {
    type Value = bool;

    const FORM: &str = "`true` or `false`";

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<bool> {
        let text = node.text()?;
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(invalid(format!("{text:?} is not a boolean"), "write true or false")),
        }
    }

    fn write(value: &bool, _: &mut Writer) -> Value {
        (*value).into()
    }

    fn schema() -> Json {
        json!({"type": "boolean"})
    }
}

pub(crate) struct Engines;

impl Codec for Engines {
    type Value = Vec<EngineChoice>;

    const FORM: &str = "A name, or several to try in order";

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<Self::Value> {
        let mut engines = Vec::new();
        for item in node.items() {
            for name in item.text()?.split(',') {
                engines.push(name.parse()?);
            }
        }
        if engines.is_empty() {
            return Err(invalid("no engine is named", "name one, or auto"));
        }
        Ok(engines)
    }

    fn write(value: &Self::Value, _: &mut Writer) -> Value {
        value.iter().map(ToString::to_string).collect::<Vec<_>>().join(",").into()
    }

    fn schema() -> Json {
        let engines = Engine::ALL.iter().map(|engine| engine.as_str());
        let names: Vec<_> = ["auto"].into_iter().chain(engines).collect();
        json!({"type": ["string", "array"], "items": {"type": "string"}, "examples": names})
    }
}

pub(crate) struct Net;

impl Codec for Net {
    type Value = Network;

    const FORM: &str = r#"`"off"` or `"host"`"#;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<Network> {
        node.text()?.parse()
    }

    fn write(value: &Network, _: &mut Writer) -> Value {
        if *value == Network::Host { "host" } else { "off" }.into()
    }

    fn schema() -> Json {
        json!({"enum": ["off", "host"]})
    }
}

pub(crate) struct Time;

impl Codec for Time {
    type Value = Duration;

    const FORM: &str = r#"`90`, `"90s"`, `"1h30m"`"#;
    const INPUT: Input = Input::Number;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<Duration> {
        units::parse_duration(node.text()?)
    }

    fn write(value: &Duration, _: &mut Writer) -> Value {
        humantime::format_duration(*value).to_string().into()
    }

    fn schema() -> Json {
        json!({"type": ["string", "number"], "examples": ["30s", "5m"]})
    }
}

pub(crate) struct Size;

impl Codec for Size {
    type Value = u64;

    const FORM: &str = r#"Bytes, or `"512m"`, `"512M"`, `"512MiB"`"#;
    const INPUT: Input = Input::Number;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<u64> {
        units::parse_size(node.text()?)
    }

    fn write(bytes: &u64, _: &mut Writer) -> Value {
        let steps = (bytes.trailing_zeros() / 10).min(4);
        format!("{}{}", bytes >> (10 * steps), ["", "k", "m", "g", "t"][steps as usize]).into()
    }

    fn schema() -> Json {
        json!({"type": ["string", "integer"], "examples": ["512m", "2g"]})
    }
}

pub(crate) struct Cpus;

impl Codec for Cpus {
    type Value = f64;

    const FORM: &str = "A number";
    const INPUT: Input = Input::Number;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<f64> {
        let text = node.text()?;
        text.trim().parse().ok().filter(|cpus| (0.01..=65536.0).contains(cpus)).ok_or_else(|| {
            let message = format!("{text:?} is not a number of CPUs");
            invalid(message, "write a number from 0.01 up, such as 1.5")
        })
    }

    fn write(value: &f64, _: &mut Writer) -> Value {
        (*value).into()
    }

    fn schema() -> Json {
        json!({"type": "number", "minimum": 0.01})
    }
}

pub(crate) struct Count;

impl Codec for Count {
    type Value = u32;

    const FORM: &str = "A whole number";
    const INPUT: Input = Input::Number;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<u32> {
        let text = node.text()?;
        let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
        digits.parse().ok().filter(|&count| count > 0).ok_or_else(|| {
            invalid(format!("{text:?} is not a count"), "write a whole number from 1 up")
        })
    }

    fn write(value: &u32, _: &mut Writer) -> Value {
        i64::from(*value).into()
    }

    fn schema() -> Json {
        json!({"type": "integer", "minimum": 1})
    }
}

pub(crate) struct Variables;

impl Codec for Variables {
    type Value = Variable;

    const FORM: &str = r#"`"NAME=VALUE"`, or `"NAME"` for the caller's value"#;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<Variable> {
        let text = node.text()?;
        Ok(match text.split_once('=') {
            Some((name, value)) => Variable::set(variable_name(name)?, value),
            None => Variable::inherit(variable_name(text)?),
        })
    }

    fn write(variable: &Variable, writer: &mut Writer) -> Value {
        let name = writer.text(&variable.name);
        match &variable.value {
            Some(value) => format!("{name}={}", writer.text(value)).into(),
            None => name.into(),
        }
    }

    fn parse_flag(word: &OsStr) -> Result<Variable> {
        let bytes = word.as_encoded_bytes();
        Ok(match bytes.iter().position(|&byte| byte == b'=') {
            Some(at) => Variable::set(os_string(&bytes[..at]), os_string(&bytes[at + 1..])),
            None => Variable::inherit(word),
        })
    }
}

pub(crate) struct Source;

fn anchored(source: SecretSource, context: &Context<'_>) -> Result<SecretSource> {
    let SecretSource::File(path) = source else { return Ok(source) };
    context.path(&path.to_string_lossy(), context.dir).map(SecretSource::File)
}

fn source_text(source: &SecretSource, writer: &mut Writer) -> String {
    match source {
        SecretSource::File(path) => format!("file:{}", writer.text(path)),
        SecretSource::Command(command) => format!("cmd:{command}"),
        _ => source.to_string(),
    }
}

impl Codec for Source {
    type Value = SecretSource;

    const FORM: &str = "A [source](#secrets)";
    const INPUT: Input = Input::Confidential;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<SecretSource> {
        anchored(node.text()?.parse()?, context)
    }

    fn write(source: &SecretSource, writer: &mut Writer) -> Value {
        source_text(source, writer).into()
    }

    fn schema() -> Json {
        json!({"type": "string", "pattern": "^(store|env|file|cmd):"})
    }

    fn parse_flag(word: &OsStr) -> Result<SecretSource> {
        utf8(word)?.parse()
    }

    fn host_path(source: &mut SecretSource) -> Option<&mut PathBuf> {
        if let SecretSource::File(path) = source { Some(path) } else { None }
    }
}

pub(crate) struct Secrets;

impl Codec for Secrets {
    type Value = Secret;

    const FORM: &str = r#"`"NAME=SOURCE"`"#;
    const INPUT: Input = Input::Confidential;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<Secret> {
        let Secret { variable, source } = node.text()?.parse()?;
        Ok(Secret::new(variable, anchored(source, context)?))
    }

    fn write(secret: &Secret, writer: &mut Writer) -> Value {
        format!("{}={}", secret.variable, source_text(&secret.source, writer)).into()
    }

    fn parse_flag(word: &OsStr) -> Result<Secret> {
        utf8(word)?.parse()
    }

    fn host_path(secret: &mut Secret) -> Option<&mut PathBuf> {
        Source::host_path(&mut secret.source)
    }
}
