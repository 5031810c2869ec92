//! The proxy to a master's own pages. Spark's are tested with Spark.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use heddle_testkit::Site;
use heddle_wire::protocols::master;
use heddle_wire::{Auth, Client, Credentials, proto};

use super::{Cluster, NM, RM, browse, request};
use crate::local::block_on;

/// Starts an application, and registers in its master's name. Returns its id and its tracking URL.
fn with_pages_at(cluster: &Cluster, url: &str) -> (String, String) {
    let (id, container) = cluster.run("pages", "cp $HADOOP_TOKEN_FILE_LOCATION tokens");
    let credentials = Credentials::decode(&fs::read(cluster.log_dir(&id, &container).join("tokens")).unwrap()).unwrap();
    let auth = Auth::Token(credentials.token_of_kind("YARN_AM_RM_TOKEN").unwrap().clone());
    let mut client =
        Client::new(cluster.files.site().get("yarn.resourcemanager.scheduler.address"), &master::PROTOCOL, auth);
    let register = proto::RegisterMasterRequest { tracking_url: Some(url.to_owned()), ..Default::default() };
    block_on(client.call(&master::REGISTER, &register)).unwrap();
    let tracking_url = cluster.get(&format!("apps/{id}")).json()["app"]["trackingUrl"].as_str().unwrap().to_owned();
    (id, tracking_url)
}

/// Redirects `/` to `/jobs/`, and answers anything else with the request.
fn echoing_master() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let heard = lines.collect::<Vec<_>>().join("\n");
            let status = if heard.starts_with("GET / ") {
                format!("302 Found\r\nLocation: http://{address}/jobs/")
            } else {
                "200 OK".to_owned()
            };
            write!(stream, "HTTP/1.0 {status}\r\nSet-Cookie: a=b\r\n\r\n{heard}").unwrap();
        }
    });
    address.to_string()
}

#[test]
fn a_masters_pages_get_their_own_origin_and_no_credentials() {
    let cluster = Cluster::start(&Site::default());
    let (id, tracking_url) = with_pages_at(&cluster, &echoing_master());
    let (url, page) = browse(&tracking_url);
    page.assert_says(200, "GET /jobs/ ");
    assert!(url.ends_with(&format!("/proxy/{id}/jobs/")) && !url.starts_with(&cluster.url(RM, "/")), "{url}");

    let page = request("GET", &format!("{url}?id=7"), &[("Cookie", "session=secret"), ("Authorization", "secret")], "");
    page.assert_says(200, "GET /jobs/?id=7 ");
    assert!(page.body.contains("proxy-user=") && !page.body.contains("secret"), "{}", page.body);
    assert_eq!(page.header("set-cookie"), None);
    let node = cluster.files.site().get(NM);
    for odd in [format!("/{node}/"), format!("@{node}/")] {
        request("GET", &url.replace("jobs/", &odd), &[], "").assert_says(200, &format!("GET /{odd} "));
    }
    let from_another_site = [("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "document")];
    let page = request("GET", &format!("{url}job/kill/?id=7"), &from_another_site, "");
    assert_eq!(page.header("location").unwrap(), cluster.url(RM, &format!("/cluster/app/{id}")));
    assert_eq!(browse(&url.replace(&format!("/proxy/{id}/jobs/"), "/ws/v1/cluster/info")).1.status, 404);

    cluster.kill(&id, "");
    assert_eq!(browse(&tracking_url).0, cluster.url(RM, &format!("/cluster/app/{id}")));
}

#[test]
fn the_proxy_never_leads_to_a_daemon() {
    let (cluster, neighbour) = (Cluster::start(&Site::default()), Cluster::start(&Site::default()));
    let targets = [RM, NM, "yarn.resourcemanager.admin.address"].map(|key| cluster.url(key, "/"));
    for target in targets.into_iter().chain([neighbour.url(NM, "/node")]) {
        browse(&with_pages_at(&cluster, &target).1).1.assert_says(403, "own ports");
    }
}
