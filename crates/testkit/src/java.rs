//! Commands that run Java against stock Hadoop's jars.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::peers::{FRUGAL, Hadoop, examples_jar, hadoop_jars, java_home, peers_dir};
use crate::process::stdout_of;
use crate::site::Site;

impl Hadoop {
    /// A JVM with `conf`, `extra` and this release's jars on its classpath, which logs to stderr from level WARN up.
    pub fn jvm(self, conf: &Path, extra: Option<&Path>, flags: &[impl AsRef<str>]) -> Command {
        let logging = Path::new(env!("CARGO_MANIFEST_DIR")).join("java");
        let jars = self.jars().join("*");
        let classpath = [Some(conf), extra, Some(&logging), Some(&jars)].into_iter().flatten();
        let mut command = Command::new(java_home().join("bin/java"));
        command
            .arg("--add-opens=java.base/java.lang=ALL-UNNAMED")
            .args(flags.iter().map(AsRef::as_ref))
            .arg("-cp")
            .arg(std::env::join_paths(classpath).expect("a classpath entry holds a colon"))
            .env("JAVA_HOME", java_home())
            .env("HADOOP_CONF_DIR", conf);
        command
    }

    /// One of stock's MapReduce examples, such as `terasort`, on YARN with small JVMs and `settings`.
    pub fn example(self, conf: &Path, name: &str, settings: &Site) -> Command {
        let mut command = self.jvm(conf, Some(&examples_jar()), FRUGAL);
        command.args(["org.apache.hadoop.examples.ExampleDriver", name]);
        let settings = Site::small_mapreduce_job(self).with(settings);
        command.args(settings.iter().map(|(key, value)| format!("-D{key}={value}")));
        command
    }
}

/// Runs one of stock's classes, named from below `org.apache.hadoop.`, with the site files in `conf`.
pub fn stock_class(conf: &Path, class: &str) -> Command {
    let mut command = Hadoop::default().jvm(conf, None, FRUGAL);
    command.arg(format!("org.apache.hadoop.{class}"));
    command
}

/// Stock's `yarn` command: `stock_yarn(conf, &["application", "-list"])`.
pub fn stock_yarn(conf: &Path, arguments: &[&str]) -> Command {
    let (class, arguments) = match arguments {
        ["application" | "applicationattempt" | "container", ..] => ("ApplicationCLI", arguments),
        ["node", rest @ ..] => ("NodeCLI", rest),
        ["queue", rest @ ..] => ("QueueCLI", rest),
        ["cluster", rest @ ..] => ("ClusterCLI", rest),
        ["logs", rest @ ..] => ("LogsCLI", rest),
        ["rmadmin", rest @ ..] => ("RMAdminCLI", rest),
        _ => panic!("no class is known for `yarn {}`", arguments.join(" ")),
    };
    let mut command = stock_class(conf, &format!("yarn.client.cli.{class}"));
    command.args(arguments);
    command
}

/// Runs the program in the file `source`, which declares no package and may use the Java files beside it.
pub fn java_program(conf: &Path, source: impl AsRef<Path>) -> Command {
    let source = source.as_ref();
    let mut command = Hadoop::default().jvm(conf, Some(&java_classes(source, &[])), FRUGAL);
    command.arg(source.file_stem().expect("a Java source is a file"));
    command
}

/// Compiles `source` against Hadoop's jars and those in `jar_dirs`, and returns the directory of classes.
///
/// They are kept for as long as it and its neighbours are unchanged.
pub fn java_classes(source: impl AsRef<Path>, jar_dirs: &[PathBuf]) -> PathBuf {
    let source = source.as_ref();
    let source = source.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", source.display()));
    let sources = source.parent().unwrap();
    let jars = std::env::join_paths(jar_dirs.iter().chain([&hadoop_jars()]).map(|dir| dir.join("*"))).unwrap();
    let cache = peers_dir().canonicalize().unwrap().join("classes");
    let classes = cache.join(format!("{}-{:016x}", source.file_stem().unwrap().display(), fingerprint(sources)));
    if classes.exists() {
        return classes;
    }
    fs::create_dir_all(&cache).unwrap();
    let partial = tempfile::tempdir_in(&cache).unwrap();
    let mut javac = Command::new(java_home().join("bin/javac"));
    javac.args(FRUGAL.iter().map(|flag| format!("-J{flag}"))).args(["-proc:none", "-encoding", "UTF-8"]);
    stdout_of(javac.arg("-cp").arg(jars).arg("-sourcepath").arg(sources).arg("-d").arg(partial.path()).arg(&source));
    // Another test may have compiled the same sources meanwhile; its classes serve as well.
    let renamed = fs::rename(partial.path(), &classes);
    assert!(classes.exists(), "cannot keep classes in {}: {renamed:?}", classes.display());
    classes
}

fn fingerprint(sources: &Path) -> u64 {
    let mut files: Vec<_> = fs::read_dir(sources).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "java"));
    files.sort();
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|file| fs::read(file).unwrap().hash(&mut hasher));
    hasher.finish()
}
