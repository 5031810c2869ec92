use heddle_config::{Configuration, Environment, ResourceManagerSettings};

use crate::site::{Site, assert_only, assert_refused, properties};

const XI: &str = r#"xmlns:xi="http://www.w3.org/2001/XInclude""#;

fn get(conf: &Configuration, key: &str) -> String {
    conf.get(key).unwrap().unwrap_or_else(|| "unset".to_owned())
}

fn site(content: impl AsRef<[u8]>) -> Site {
    Site::new().file("yarn-site.xml", content)
}

#[test]
fn references_expand_from_keys_defaults_and_the_environment() {
    let site = Site::yarn(
        "which=b
         b=two
         nested=${${which}}/${b}
         variables=${env.SET}|${env.EMPTY:-x}|${env.EMPTY-y}|${env.ABSENT-z}
         java=${user.home}|${from.options}
         default=${yarn.resourcemanager.address}
         unknown=${b}${nothing}${b}
         own=${own}",
    );
    let conf = site.load_with(&[("SET", "s"), ("EMPTY", ""), ("HADOOP_OPTS", "-Xmx1g -Dfrom.options=o")]).unwrap();
    let expanded = ["nested", "variables", "java", "default", "unknown", "own"].map(|key| get(&conf, key));
    assert_eq!(expanded, ["two/two", "s|x||z", "/home/ann|o", "127.0.0.1:8032", "two${nothing}${b}", "${own}"]);
}

#[test]
fn runaway_expansion_is_an_error() {
    let conf = Site::yarn("a=x${b}\nb=x${a}").conf();
    assert_refused(conf.get("a"), "yarn-site.xml:1: a: needs more than 200 substitutions");
    let conf = Site::yarn(&format!("big={}\na={}", "x".repeat(1 << 20), "${big}".repeat(9))).conf();
    assert_refused(conf.get("a"), "yarn-site.xml:2: a: expands to more than 4 MB");
}

#[test]
fn later_values_win_unless_final_or_empty() {
    let core = r#"<configuration>
        <property><name>locked</name><value>core</value><final>true</final></property>
        <property name="open" value="core"/>
        <property><name> kept
        </name><value>co<!-- a comment -->r<![CDATA[e]]></value></property>
        <property><name>topology.script.file.name</name><value>old</value></property>
    </configuration>"#;
    let conf = Site::yarn("locked=yarn\nopen=yarn\nkept=").file("core-site.xml", core).conf();
    let values = ["locked", "open", "kept", "net.topology.script.file.name"].map(|key| get(&conf, key));
    assert_eq!(values, ["core", "yarn", "core", "old"]);
    let warnings = ResourceManagerSettings::read(&conf).unwrap().warnings;
    assert_only(&warnings, "yarn-site.xml:1: locked: ignored, as the value at");
}

#[test]
fn includes_nest_and_fall_back() {
    let main = format!(
        r#"<configuration {XI}>
        <xi:include href="more/a.xml"><xi:fallback><property name="unused" value="1"/></xi:fallback></xi:include>
        <xi:include href="absent.xml"><xi:fallback><property name="fallen" value="1"/></xi:fallback></xi:include>
    </configuration>"#
    );
    let conf = site(main)
        .file("more/a.xml", format!(r#"<configuration {XI}><xi:include href="b.xml"/></configuration>"#))
        .file("more/b.xml", properties("", "\nyarn.resourcemanager.am.max-attempts=many"))
        .conf();
    assert_eq!([get(&conf, "unused"), get(&conf, "fallen")], ["unset", "1"]);
    let expected = "more/b.xml:2: yarn.resourcemanager.am.max-attempts: cannot use `many`: expected a whole number";
    assert_refused(ResourceManagerSettings::read(&conf), expected);
}

#[test]
fn bad_includes_are_refused() {
    for (href, cause) in [
        ("yarn-site.xml", "the file includes itself"),
        ("absent.xml", "there is no fallback"),
        ("http://localhost/site.xml", "expected the path of a local file"),
    ] {
        let site = site(format!("<configuration {XI}>\n<xi:include href='{href}'/></configuration>"));
        assert_refused(site.load_with(&[]), cause);
        assert_refused(site.load_with(&[]), "yarn-site.xml:2: cannot include");
    }
}

#[test]
fn includes_that_multiply_are_refused() {
    let file = |next: usize| {
        format!("<configuration {XI}>{}</configuration>", format!("<xi:include href='{next}.xml'/>").repeat(10))
    };
    let site = (1..9).fold(site(file(1)), |site, level| site.file(&format!("{level}.xml"), file(level + 1)));
    assert_refused(site.file("9.xml", "<configuration/>").load_with(&[]), "limited to 1000 files");
}

#[test]
fn declared_encodings_are_decoded() {
    let text = |label: &str| format!("<?xml version='1.0' encoding='{label}'?>\r\n{}", properties("", "who=Zoé"));
    let utf16 = |bom: &str| format!("{bom}{}", text("UTF-16")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 7] = [
        format!("\u{feff}{}", text("UTF-8")).into(),
        format!("\n<!-- A licence. -->\n{}", text("UTF-8")).into(),
        text("UTF-16").into(),
        utf16("\u{feff}"),
        utf16(""),
        encoding_rs::WINDOWS_1252.encode(&text("ISO-8859-1")).0.into(),
        encoding_rs::GBK.encode(&text("GBK")).0.into(),
    ];
    for bytes in files {
        assert_eq!(get(&site(bytes).conf(), "who"), "Zoé");
    }
}

#[test]
fn broken_files_name_their_line_and_cause() {
    let deep = format!("<configuration><!-- <a> --><b c='>'/>\n{}", "<a>".repeat(200_000));
    let cases: [(&[u8], &str); 7] = [
        (b"<configuration>\n<!-- caf\xe9 -->\n</configuration>", ":2: this line is not valid UTF-8"),
        (b"<configuration>\n<property>\n<name>a", ":3: not well-formed XML: the file ends before"),
        (b"<configuration>\r<a>\r</b></configuration>", ":3: not well-formed XML"),
        (b"", ":1: not well-formed XML: the file has no elements"),
        (
            "<configuration>\n<property name=“a”/></configuration>".as_bytes(),
            ":2: not well-formed XML: use straight quotes",
        ),
        (b"<!DOCTYPE c [<!ENTITY e SYSTEM 'e.xml'>]>\n<configuration>&e;</configuration>", ":2: not well-formed XML"),
        (deep.as_bytes(), ":2: elements and includes nest more than 64 deep"),
    ];
    for (content, expected) in cases {
        assert_refused(site(content).load_with(&[]), expected);
    }
    assert_refused(Configuration::load(&Site::new().path("absent")), "the configuration directory cannot be read");
}

#[test]
fn escapes_in_names_and_values_are_read() {
    let xml = "<configuration><property><name>k&lt;</name><value>a&lt;b&gt;&amp;amp; ]]&gt; \"c\"&#13;\n\té</value></property></configuration>";
    assert_eq!(get(&site(xml).conf(), "k<"), "a<b>&amp; ]]> \"c\"\r\n\té");
}

#[test]
fn a_reload_sees_new_files_and_keeps_overrides() {
    let site = Site::yarn("a=1\nb=1");
    let mut conf = site.conf();
    conf.set("b", "mine");
    let _site = site.file("yarn-site.xml", properties("", "a=2\nb=2"));
    let conf = conf.reload().unwrap();
    assert_eq!([get(&conf, "a"), get(&conf, "b")], ["2", "mine"]);
}

#[test]
fn keys_that_nothing_read_are_listed() {
    let conf = Site::yarn("host=localhost\nyarn.resourcemanager.hostname=${host}\nyarn.misspelt=1").conf();
    ResourceManagerSettings::read(&conf).unwrap();
    let unread: Vec<_> = conf.unread().map(|(key, place)| (key, place.unwrap().line)).collect();
    assert_eq!(unread, [("yarn.misspelt", Some(3))]);
}

#[test]
fn the_directory_is_found_as_hadoops_scripts_find_it() {
    let home = Site::new().file("etc/hadoop/core-site.xml", "<configuration/>");
    let home_dir = home.path("");
    let all = [("YARN_CONF_DIR", "/y"), ("HADOOP_CONF_DIR", "/h"), ("HADOOP_HOME", home_dir.to_str().unwrap())];
    let found = [0, 1, 2, 3].map(|from| Environment::from_variables(all[from..].iter().copied()).conf_dir());
    assert_eq!(found, [Some("/y".into()), Some("/h".into()), Some(home.path("etc/hadoop")), None]);
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let conf = Configuration::from_pairs([("yarn.acl.enable", "\u{1b}[2J")]);
    assert_refused(ResourceManagerSettings::read(&conf), r"cannot use `\u{1b}[2J`");
}
