//! Who may ask `vhd serve`, its limits, and its end.

use crate::support::Project;
use crate::support::service::*;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

const ONE: &str = "--from out ubuntu-24.04-gen2";
const UBUNTU: &str = "aks-ubuntu-containerd-24.04-gen2";
const BEARER: &str = "0123456789abcdef0123";
const MOST_MEMORY: u64 = 100_000_000;

fn head(more: &str) -> String {
    format!("POST {BOOTSTRAP} HTTP/1.1\r\nHost: vhd\r\n{more}\r\n\r\n")
}

fn begin(service: &Service, bytes: &str) -> TcpStream {
    let mut stream = service.connect();
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

/// Until the server closes the connection.
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[track_caller]
fn assert_status(stream: TcpStream, status: u16) {
    let text = rest(stream);
    assert!(text.starts_with(&format!("HTTP/1.1 {status} ")), "{text}");
}

#[test]
fn a_token_guards_every_route_but_health() {
    let by_file = Project::empty().file("token", format!("\u{feff}{BEARER}\r\n"));
    let by_variable = Project::empty().env("VHD_SERVE_TOKEN", BEARER);
    for (project, flags) in [(by_file, "--token-file token"), (by_variable, "")] {
        let service = project.serve(&format!("{ONE} {flags}"));
        let body = least_request(UBUNTU).to_string();
        let status =
            |route, header: Option<&str>| service.send(&client(), route, &body, header).status;
        for wrong in [
            None,
            Some(BEARER),
            Some("Bearer "),
            Some("Bearer 0123456789abcdef0124"),
        ] {
            assert_eq!(
                [BOOTSTRAP, LATEST, ALL].map(|route| status(route, wrong)),
                [401; 3]
            );
        }
        assert_eq!(status(BOOTSTRAP, Some(&format!("Basic {BEARER}"))), 401);
        assert_eq!(status(BOOTSTRAP, Some(&format!("bearer {BEARER}"))), 200);
        let health = service.get("/healthz");
        assert_eq!((health.status, &*health.text), (200, ""));
        assert!(!service.log().contains(BEARER));
    }
}

#[test]
fn an_address_beyond_loopback_is_refused_before_anything_listens() {
    // A broken workspace would end it before it listens, even if the guard let it pass.
    let project = Project::with_manifest("broken").file("short", "abc");
    for address in ["0.0.0.0:0", ":0", "[::]:0"] {
        project
            .vhd(&format!("serve --addr {address}"))
            .exits(2, &["VHD_SERVE_TOKEN", "--allow-unauthenticated"]);
        project
            .vhd(&format!("serve --addr {address} --allow-unauthenticated"))
            .exits(2, &["vhd.toml:1"]);
    }
    project
        .vhd("serve --addr :0 --token-file short")
        .exits(2, &["16 or more"]);
    project.vhd("serve --addr 8080").exits(2, &["HOST:PORT"]);
    let project = project.env("VHD_SERVE_TOKEN", BEARER);
    project.vhd("serve --addr :0").exits(2, &["vhd.toml:1"]);
}

#[test]
fn oversized_malformed_and_stalled_requests_are_refused_while_others_are_served() {
    let project = Project::empty();
    let service = project.serve(ONE);
    let silent = service.connect();
    let half_a_head = begin(&service, "POST /getnode");
    let half_a_body = begin(&service, &(head("Content-Length: 100") + "{"));

    assert_status(begin(&service, &head("Content-Length: 1048577")), 413);
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    assert_status(
        begin(
            &service,
            &(head("Transfer-Encoding: chunked") + &chunk.repeat(17)),
        ),
        413,
    );
    assert_status(
        begin(&service, &head(&format!("Long: {}", "a".repeat(40_000)))),
        431,
    );
    assert_status(begin(&service, "not HTTP\r\n\r\n"), 400);
    let send = |body: &str| service.send(&client(), BOOTSTRAP, body, None);
    assert_eq!(send(&" ".repeat(2 << 20)).status, 413);
    for (body, phrase) in [
        (String::new(), "as JSON"),
        (format!("{{\"a\": {TOKEN}}}"), "line 1 column 7"),
        (format!("\"{TOKEN}\""), "not a JSON object"),
        (r#"{"a": 1, "a": 2}"#.to_owned(), "a key twice"),
        ("[".repeat(100_000), "more than 32 levels"),
        (
            format!("[{}0]", r#"{"a":0},"#.repeat(100_000)),
            "more than 20000 values",
        ),
    ] {
        let reply = send(&body);
        reply.refuses(&[phrase]);
        assert!(!reply.text.contains(TOKEN));
    }
    assert_eq!(
        [service.get(BOOTSTRAP).status, service.get("/other").status],
        [405, 404]
    );
    let request = linux_request(UBUNTU).to_string();
    send(&format!("\u{feff}{request}{}", " ".repeat(900_000))).json();

    assert_eq!([rest(silent), rest(half_a_head)], ["", ""]);
    assert_status(half_a_body, 408);
    send(&request).json();
}

#[test]
fn a_crowd_that_stalls_is_held_to_the_limits_and_then_let_go() {
    let project = Project::empty();
    let service = project.serve("--from out");
    let request = linux_request(UBUNTU);
    let health = || rest(begin(&service, "GET /healthz HTTP/1.0\r\n\r\n"));
    let stalled = |bytes: usize| {
        let mut stream = begin(&service, &head("Content-Length: 1048576"));
        // It may have been refused by now.
        let _ = stream.write_all(&vec![b' '; bytes]);
        stream
    };
    let large = Vec::from_iter((0..40).map(|_| stalled(1_000_000)));
    service.post(BOOTSTRAP, &request).json();
    let is_turned_away = |stream: &TcpStream| {
        let mut status = [0; 12];
        stream.set_nonblocking(true).unwrap();
        stream.peek(&mut status).is_ok() && &status == b"HTTP/1.1 503"
    };
    service.wait_until(|| large.iter().any(is_turned_away));
    let mut small = Vec::new();
    while !health().contains("too many connections") {
        assert!(small.len() < 600);
        small.extend((0..10).map(|_| stalled(30_000)));
    }
    println!("peak memory: {} bytes", service.memory("VmHWM"));
    assert!(service.memory("VmHWM") < MOST_MEMORY);
    drop((large, small));
    service.wait_until(|| health().contains(" 200 "));
    service.post(BOOTSTRAP, &request).json();
}

#[test]
fn sigterm_ends_it_after_the_request_in_hand() {
    let project = Project::empty();
    let service = project.serve(ONE);
    let body = linux_request(UBUNTU).to_string();
    let idle = service.connect();
    let mut in_hand = begin(
        &service,
        &head(&format!(
            "Content-Length: {}\r\nExpect: 100-continue",
            body.len()
        )),
    );
    let mut go_on = [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()];
    in_hand.read_exact(&mut go_on).unwrap();
    service.terminate();
    service.wait_until(|| service.log().contains("stopping"));
    assert!(TcpStream::connect(&service.address).is_err());
    assert_eq!(rest(idle), "");
    in_hand.write_all(body.as_bytes()).unwrap();
    let reply = rest(in_hand);
    assert!(
        reply.starts_with("HTTP/1.1 200 ") && reply.ends_with('}'),
        "{reply}"
    );
    service.finish().succeeds();
}

#[test]
#[ignore = "takes half a minute"]
fn slow_a_client_that_takes_no_reply_is_dropped() {
    let project = Project::empty();
    let service = project.serve(ONE);
    let mut deaf = service.connect();
    deaf.set_write_timeout(Some(PATIENCE)).unwrap();
    let requests = "GET /healthz HTTP/1.1\r\nHost: vhd\r\n\r\n".repeat(1000);
    let end = std::iter::repeat_with(|| deaf.write_all(requests.as_bytes())).find_map(Result::err);
    let end = end.unwrap().kind();
    assert!(
        [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe].contains(&end),
        "{end}"
    );
}

#[test]
#[ignore = "takes a minute"]
fn slow_64_clients_are_served_for_a_minute_in_little_memory() {
    const LOAD_TIME: Duration = Duration::from_secs(60);
    let project = Project::extending("").committed();
    project.git("tag v0.20260105.0");
    let service = project.serve("--from tags --refresh 10");
    let images = image_request(UBUNTU, "eastus").to_string();
    let nodes = [
        linux_request(UBUNTU),
        linux_request("aks-acl-gen2-tl"),
        windows_request(),
    ];
    let nodes = nodes.map(|it| it.to_string());
    let started = Instant::now();
    // Each node has a token of its own, so that nothing may be kept for each.
    let run = |number: usize| {
        let (client, mut times) = (client(), Vec::new());
        while started.elapsed() < LOAD_TIME {
            let token = format!("{number:06}.{:016}", times.len());
            let (route, body, expected) = match (number + times.len()) % 5 {
                3 => (LATEST, images.clone(), "202601.05.0"),
                4 => (ALL, images.clone(), "202601.05.0"),
                kind => (BOOTSTRAP, nodes[kind].replace(TOKEN, &token), &*token),
            };
            let asked = Instant::now();
            let reply = service.send(&client, route, &body, None);
            times.push(asked.elapsed());
            assert!(
                reply.status == 200 && reply.text.contains(expected),
                "{reply:?}"
            );
        }
        times
    };
    let (early, mut times) = std::thread::scope(|scope| {
        let clients = Vec::from_iter((0..64).map(|number| scope.spawn(move || run(number))));
        std::thread::sleep(LOAD_TIME / 4);
        let early = service.memory("VmHWM");
        (
            early,
            Vec::from_iter(clients.into_iter().flat_map(|it| it.join().unwrap())),
        )
    });
    times.sort();
    let peak = service.memory("VmHWM");
    println!(
        "{} requests, {:.0} a second; median {:?}, 99th percentile {:?}; peak memory {peak} bytes, \
         and {early} after a quarter of the time; load average {}",
        times.len(),
        times.len() as f64 / started.elapsed().as_secs_f64(),
        times[times.len() / 2],
        times[times.len() * 99 / 100],
        fs_err::read_to_string("/proc/loadavg").unwrap(),
    );
    assert!(peak < MOST_MEMORY && peak - early < 10_000_000);
    service.terminate();
    service.finish().succeeds();
}
