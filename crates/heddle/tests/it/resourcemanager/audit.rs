//! The audit log of calls by RPC.

use futures::FutureExt;
use heddle_model::ApplicationId;
use heddle_testkit::Site;
use heddle_wire::protocols::{admin, client};
use heddle_wire::{Auth, Client, Method, Protocol, class, proto};
use prost::Message;

use super::{ADMIN, CLIENT, Manager, assert_refused, block_on, user};

/// Makes the `opening` call, and on its connection sends another and closes without waiting for the answer.
pub fn hang_up<Request: Message, Response: Message + Default>(
    (protocol, address): (&'static Protocol, &str),
    opening: &Method<proto::Empty, impl Message + Default>,
    (method, request): (&Method<Request, Response>, Request),
) {
    let mut client = Client::new(address, protocol, user("ann"));
    block_on(async {
        client.call(opening, &proto::Empty {}).await.unwrap();
        drop(client.call(method, &request).now_or_never());
    });
}

#[test]
fn a_change_is_audited_though_its_caller_hangs_up() {
    let mut manager = Manager::start(&Site::default());
    let site = manager.files.site().clone();
    let [client_port, admin_port] = [CLIENT, ADMIN].map(|(protocol, key)| (protocol, site.get(key)));
    let context = manager.context();
    let application_id = context.application_id;
    let id = ApplicationId::try_from(application_id.unwrap()).unwrap();

    let submission = proto::SubmitApplicationRequest { application_submission_context: Some(context) };
    hang_up(client_port, &client::GET_CLUSTER_METRICS, (&client::SUBMIT_APPLICATION, submission));
    manager.daemon.wait_for_log(&format!(r#"via=RPC operation=submit target="{id}" result=success"#));
    let kill = proto::KillApplicationRequest { application_id, diagnostics: None };
    hang_up(client_port, &client::GET_CLUSTER_METRICS, (&client::KILL_APPLICATION, kill));
    manager.daemon.wait_for_log(&format!(r#"via=RPC operation=kill target="{id}" result=success"#));
    let report = manager.report(user("ann"), application_id).unwrap();
    assert_eq!(report.yarn_application_state(), proto::ApplicationState::Killed);

    hang_up(admin_port, &admin::GET_DECOMMISSIONING_NODES, (&admin::REFRESH_QUEUES, proto::Empty {}));
    manager.daemon.wait_for_log(r#"via=RPC operation=refreshQueues target="cluster" result=success"#);
}

#[test]
fn a_refused_impersonation_is_audited() {
    let manager = Manager::start(&Site::default());
    let hive = || Auth::Proxy { user: "ann".to_owned(), real_user: "hive".to_owned() };
    assert_refused(manager.submit(hive(), manager.context()), class::AUTHORIZATION, "impersonate");
    let listing = manager.call(CLIENT, hive(), &client::GET_CLUSTER_NODES, Default::default());
    assert_refused(listing, class::AUTHORIZATION, "impersonate");
    let refresh = manager.call(ADMIN, hive(), &admin::REFRESH_QUEUES, proto::Empty {});
    assert_refused(refresh, class::AUTHORIZATION, "impersonate");

    let log = manager.daemon.log();
    for operation in ["submit", "impersonate", "refreshQueues"] {
        let entry = format!(r#"user="ann" real_user="hive" ip=127.0.0.1 via=RPC operation={operation} "#);
        assert!(log.lines().any(|line| line.contains(&entry) && line.contains("result=failure")), "{log}");
    }
}

#[test]
fn a_malformed_change_is_audited() {
    let manager = Manager::start(&Site::default());
    assert_refused(manager.kill_application("ann", None), class::YARN, "no application id");
    let labelling =
        proto::ReplaceLabelsOnNodesRequest { node_to_labels: vec![Default::default()], ..Default::default() };
    assert_refused(manager.call(ADMIN, user("root"), &admin::REPLACE_LABELS, labelling), class::YARN, "no node id");
    for entry in [r#"kill target="""#, r#"replaceLabelsOnNodes target="cluster""#] {
        assert!(manager.daemon.log().contains(&format!("operation={entry} result=failure")), "{entry}");
    }
}
