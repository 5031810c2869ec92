//! Stock's WordCount, with its jar and its data on a real HDFS.

use heddle_testkit::{Hadoop, Hdfs, jvm_turn, stdout_of};

use crate::local::LocalCluster;

#[test]
fn mapreduce_counts_words_on_hdfs() {
    let _turn = jvm_turn();
    let shuffle = [("yarn.nodemanager.aux-services", "mapreduce_shuffle"), ("mapreduce.shuffle.port", "0")];
    let (cluster, hdfs) = (LocalCluster::start(&shuffle), Hdfs::start());
    hdfs.write("/in/one", "weft warp weft\n");
    hdfs.write("/in/two", "reed weft warp\n");
    stdout_of(Hadoop::default().example(&cluster.conf(), "wordcount", &hdfs.site()).args(["/in", "/out"]));
    assert_eq!(hdfs.dfs(&["-cat", "/out/part-*"]), "reed\t1\nwarp\t2\nweft\t3\n");
}
