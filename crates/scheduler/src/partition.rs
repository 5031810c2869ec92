//! Partitions: the demand for the nodes that share a label.

use std::collections::BTreeSet;

use heddle_model::{Name, Resources};

use crate::class::{Classes, Mask};
use crate::hold::Holds;
use crate::measure::Scale;
use crate::table::{AppIx, AskIx, PartitionIx, Table};

pub type Partitions = Table<PartitionIx, Partition>;

#[derive(Default)]
pub struct Partition {
    pub ix: PartitionIx,
    pub label: Name,
    /// Otherwise its idle space is lent to asks of the default partition.
    pub exclusive: bool,
    pub may_lend: bool,
    /// The size by which the queues' limits and `scale` were last worked out.
    pub total: Resources,
    pub scale: Scale,

    pub classes: Classes,
    /// Classes that fit on no node.
    pub closed: Mask,
    /// Asks that were refused where the rest of their class need not be.
    pub parked: BTreeSet<AskIx>,
    /// Applications whose place in the rank order is out of date.
    pub unranked: Vec<AppIx>,
    /// A limit or a node has gained room, so parked asks get another try.
    pub retry_parked: bool,

    pub holds: Holds,
}
