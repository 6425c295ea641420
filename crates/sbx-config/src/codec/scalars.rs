//! Words, numbers, variables and secrets.

use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use sbx_policy::{Engine, EngineChoice, Network, units};
use serde_json::{Value as Json, json};
use toml_edit::Value;

use super::{Codec, Writer};
use crate::node::{Context, Node};
use crate::values::variable_name;
use crate::{Error, Result, Secret, SecretSource, Variable, invalid};

pub(crate) struct Parsed<T>(PhantomData<T>);

impl<T: FromStr<Err = Error> + Display> Codec for Parsed<T> {
    type Value = T;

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

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<String> {
        match node.text()?.trim() {
            "" => Err(invalid("the value is empty", "give one, or remove the key")),
            text => Ok(text.to_owned()),
        }
    }

    fn write(value: &String, _: &mut Writer) -> Value {
        value.into()
    }
}

pub(crate) struct NamePattern;

impl Codec for NamePattern {
    type Value = String;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<String> {
        variable_name(node.text()?.trim()).map(str::to_owned)
    }

    fn write(value: &String, _: &mut Writer) -> Value {
        value.into()
    }
}

pub(crate) struct Flag;

impl Codec for Flag {
    type Value = bool;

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

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<SecretSource> {
        anchored(node.text()?.parse()?, context)
    }

    fn write(source: &SecretSource, writer: &mut Writer) -> Value {
        source_text(source, writer).into()
    }

    fn schema() -> Json {
        json!({"type": "string", "pattern": "^(store|env|file|cmd):"})
    }
}

pub(crate) struct Secrets;

impl Codec for Secrets {
    type Value = Secret;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<Secret> {
        let Secret { variable, source } = node.text()?.parse()?;
        Ok(Secret::new(variable, anchored(source, context)?))
    }

    fn write(secret: &Secret, writer: &mut Writer) -> Value {
        format!("{}={}", secret.variable, source_text(&secret.source, writer)).into()
    }
}
