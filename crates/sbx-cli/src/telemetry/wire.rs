//! One tree of values, written in either of OTLP's two encodings.

use serde_json::Value;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

pub(super) enum Wire {
    /// Fields, each with its protobuf number and its JSON name.
    Message(Vec<(u64, &'static str, Wire)>),
    List(Vec<Wire>),
    Text(String),
    Id(Vec<u8>),
    Int(i64),
    Enum(u64),
    Time(u64),
}

impl Wire {
    pub(super) fn json(&self) -> Value {
        match self {
            Self::Message(fields) => {
                fields.iter().map(|(_, name, value)| (*name, value.json())).collect()
            }
            Self::List(items) => items.iter().map(Self::json).collect(),
            Self::Text(text) => text.as_str().into(),
            Self::Id(id) => id.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into(),
            // 64 bits do not fit in every reader's numbers.
            Self::Int(number) => number.to_string().into(),
            Self::Time(nanos) => nanos.to_string().into(),
            Self::Enum(number) => (*number).into(),
        }
    }

    /// The fields of a message.
    pub(super) fn protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if let Self::Message(fields) = self {
            fields.iter().for_each(|(number, _, value)| value.write(*number, &mut out));
        }
        out
    }

    fn write(&self, field: u64, out: &mut Vec<u8>) {
        let mut put = |kind: u64, number: Option<u64>, bytes: &[u8]| {
            varint(field << 3 | kind, out);
            number.into_iter().for_each(|number| varint(number, out));
            out.extend(bytes);
        };
        let mut delimited = |bytes: &[u8]| put(DELIMITED, Some(bytes.len() as u64), bytes);
        match self {
            Self::Message(_) => delimited(&self.protobuf()),
            Self::Text(text) => delimited(text.as_bytes()),
            Self::Id(id) => delimited(id),
            Self::Int(number) => put(VARINT, Some(number.cast_unsigned()), &[]),
            Self::Enum(number) => put(VARINT, Some(*number), &[]),
            Self::Time(nanos) => put(FIXED_64, None, &nanos.to_le_bytes()),
            Self::List(items) => items.iter().for_each(|item| item.write(field, out)),
        }
    }
}

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
