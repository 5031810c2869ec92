//! `dynamic-resources.xml`: sizes that the ResourceManager gives to nodes, whatever they report.

use std::collections::HashMap;

use heddle_model::{NodeId, Resources};

use super::Address;
use super::resources::whole_amount;
use crate::key::keys;
use crate::reader::Reader;
use crate::value::{list_of, string};
use crate::{Checked, ConfigError, Configuration};

keys! {
    KEYS = "Node sizes, in dynamic-resources.xml", "yarn.resource.dynamic.";
    NODES = "nodes", "", Honoured, "The nodes to resize, each as `host:port`.";
    MEMORY = "<node>.memory", "8192", Honoured, "In MB.";
    VCORES = "<node>.vcores", "8", Honoured, "";
    "<node>.overcommittimeout", "-1", Unsupported, "A node that shrinks keeps its containers until they end.";
}

/// The memory and vcores of each listed node, as the file is now.
pub fn read_node_sizes(conf: &Configuration) -> Result<Checked<HashMap<NodeId, Resources>>, ConfigError> {
    Reader::run(&conf.clone().with_site_file("dynamic-resources.xml")?, |reader| {
        reader.review(KEYS);
        let addresses = reader.get(NODES, list_of(|text| Address::parse(text, 0)));
        let nodes = addresses.into_iter().zip(reader.get(NODES, list_of(string)));
        let size = |(Address { host, port }, name): (Address, String)| {
            let [memory_mb, vcores] = [MEMORY, VCORES].map(|key| reader.get(&key.of(&name), whole_amount));
            (NodeId { host: host.into(), port }, Resources::new(memory_mb, vcores))
        };
        nodes.map(size).collect()
    })
}
