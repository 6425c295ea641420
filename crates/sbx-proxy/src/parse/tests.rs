use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::body::Body;
use super::*;
use crate::fuzzing;

const NAME: &str = "[a-z][a-z0-9]{0,12}(\\.[a-z]{1,8}){0,3}";

fn counted(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat()
}

/// A hello with one server-name extension for each name, in records of at most `record` bytes.
fn hello(names: &[&str], record: usize) -> Vec<u8> {
    let mut extensions = vec![0, 21, 0, 2, 0, 0];
    for name in names {
        let list = counted(2, &[&[0][..], &counted(2, name.as_bytes())].concat());
        extensions.extend([&[0, 0][..], &counted(2, &list)].concat());
    }
    let body = [&[3; 34][..], &[0, 0, 2, 0x13, 1, 1, 0], &counted(2, &extensions)].concat();
    let message = [&[1][..], &counted(3, &body)].concat();
    message.chunks(record).flat_map(|part| [&[22, 3, 1][..], &counted(2, part)].concat()).collect()
}

fn query(labels: &[&str], kind: u8) -> Vec<u8> {
    let name: Vec<u8> = labels.iter().flat_map(|label| counted(1, label.as_bytes())).collect();
    [&[7, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0][..], &name, &[0, 0, kind, 0, 1]].concat()
}

fn chunked(chunks: &[Vec<u8>]) -> Vec<u8> {
    let framed =
        chunks.iter().map(|c| [format!("{:x}\r\n", c.len()).as_bytes(), c, b"\r\n"].concat());
    framed.flatten().chain(*b"0;x=y\r\nSum: 1\r\n\r\n").collect()
}

#[test]
fn a_hello_that_could_be_read_two_ways_is_malformed() {
    for names in [&["a.test", "b.test"][..], &["a.test\0.b.test"], &[""]] {
        assert_eq!(tls::server_name(&hello(names, 999)), Err(ParseError::Malformed));
    }
    let after_alert = [&[21, 3, 3, 0, 2, 1, 90][..], &hello(&["a.test"], 999)].concat();
    assert!(tls::starts_record(after_alert[0]));
    assert_eq!(tls::server_name(&after_alert), Err(ParseError::Malformed));
    assert_eq!(tls::server_name(&hello(&[], 999)).unwrap().0, None);
}

#[test]
fn a_label_cannot_pose_as_two() {
    assert_eq!(dns::Query::parse(&query(&["x.a", "test"], 1)).unwrap().name, None);
    assert_eq!(dns::Query::parse(&query(&["x\0", "test"], 1)).unwrap().name, None);
}

#[test]
fn other_record_types_get_an_empty_answer() {
    let packet = query(&["a", "test"], 28);
    let reply = dns::Query::parse(&packet).unwrap().reply(dns::Answer::Address([1; 4].into()));
    assert_eq!((reply.len(), reply[3] & 0xf, reply[7]), (packet.len(), 0, 0));
}

#[test]
fn ambiguous_framing_is_malformed() {
    for headers in [
        "Content-Length: 1\r\nContent-Length: 2",
        "Content-Length: +1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
    ] {
        let head = format!("POST http://a.test/ HTTP/1.1\r\n{headers}\r\n\r\n");
        assert_eq!(http::request(head.as_bytes()), Err(ParseError::Malformed), "{headers}");
    }
    for body in ["1\nx", "1\r\nxy", "fffffffff\r\n", " 1", "0\r\n\n"] {
        assert!(Body::ChunkStart.take(body.as_bytes()).is_err(), "{body:?}");
    }
}

#[test]
fn a_url_with_a_login_names_no_target() {
    let (request, _) = http::request(b"GET http://a.test@b.test/ HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(request.target, None);
}

fn valid_message() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        (NAME, 1..200usize).prop_map(|(name, record)| hello(&[&name], record)),
        NAME.prop_map(|name| query(&name.split('.').collect::<Vec<_>>(), 1)),
        NAME.prop_map(|name| [&[5, 1, 0, 3][..], &counted(1, name.as_bytes()), &[1, 187]].concat()),
        NAME.prop_map(|name| [&[1][..], &counted(1, name.as_bytes()), &[1, 0]].concat()),
        NAME.prop_map(|name| {
            let headers = "Content-Length: 3\r\nProxy-Authorization: Basic YTpi";
            format!("PUT http://{name}:81?q HTTP/1.1\r\n{headers}\r\n\r\nabc").into_bytes()
        }),
        vec(vec(any::<u8>(), 1..20), 0..4).prop_map(|chunks| chunked(&chunks)),
    ]
}

fn damaged_message() -> impl Strategy<Value = Vec<u8>> {
    (valid_message(), vec(any::<(Index, u8)>(), 0..4)).prop_map(|(mut bytes, edits)| {
        for (index, byte) in edits {
            *index.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_parser_keeps_its_contract(
        bytes in prop_oneof![4 => damaged_message(), 1 => vec(any::<u8>(), 0..80)], cut: Index,
    ) {
        for bytes in [&bytes[..], &bytes[..cut.index(bytes.len() + 1)]] {
            fuzzing::dns_query(bytes);
            fuzzing::tls_hello(bytes);
            fuzzing::socks_message(bytes);
            fuzzing::http_request(bytes);
            fuzzing::http_response(bytes);
            fuzzing::logged_packet(bytes);
            fuzzing::chunked_body(bytes);
        }
    }

    #[test]
    fn a_hello_gives_its_name_however_it_is_split(name in NAME, record in 1..200usize, cut: Index) {
        let bytes = hello(&[&name.to_uppercase()], record);
        prop_assert_eq!(tls::server_name(&bytes), Ok((name.parse().ok(), bytes.len())));
        prop_assert_eq!(tls::server_name(&bytes[..cut.index(bytes.len())]), Err(ParseError::Incomplete));
    }

    #[test]
    fn a_query_gives_its_name(name in NAME) {
        let packet = query(&name.split('.').collect::<Vec<_>>(), 1);
        prop_assert_eq!(dns::Query::parse(&packet).unwrap().name.unwrap().to_string(), name);
    }

    #[test]
    fn a_body_ends_before_the_next_request(chunks in vec(vec(any::<u8>(), 1..40), 0..4)) {
        let (body, mut state) = (chunked(&chunks), Body::ChunkStart);
        let stream = [&body[..], b"GET http://b.test/ HTTP/1.1\r\n\r\n"].concat();
        prop_assert_eq!(state.take(&stream).unwrap(), body.len());
    }
}
