//! What the services share.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use heddle_config::{Address, ConfigError, Configuration, ResourceManagerSettings, SchedulerKind, SchedulerSettings};
use heddle_model::{NodeId, ResourceTypes, Resources};
use heddle_wire::{encode_resources, proto};
use tokio::sync::Mutex;

use crate::delegation::Delegations;
use crate::driver::Core;
use crate::keys::Keys;
use crate::logs::Uploads;
use crate::racks::Racks;
use crate::reload::{self, Loaded};
use crate::users::Users;

pub(crate) struct Shell {
    pub(crate) core: Core,
    pub(crate) keys: Keys,
    pub(crate) delegations: Delegations,
    pub(crate) uploads: Uploads,
    /// As they were at the start.
    pub(crate) settings: ResourceManagerSettings,
    pub(crate) scheduler: SchedulerKind,
    pub(crate) pages: Address,
    /// Held from reading files until they are applied, so that an older reading never replaces a newer one.
    pub(crate) loaded: Mutex<Loaded>,
    pub(crate) users: Current<Users>,
    pub(crate) racks: Current<Racks>,
    /// Memory and vcores from `dynamic-resources.xml`.
    pub(crate) node_sizes: Current<HashMap<NodeId, Resources>>,
}

impl Shell {
    pub(crate) fn new(
        conf: &Configuration,
        settings: ResourceManagerSettings,
        scheduler: SchedulerSettings,
        core: Core,
        pages: Address,
        keys: Keys,
        delegations: Delegations,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            core,
            pages,
            keys,
            delegations,
            uploads: Uploads::new(&settings.aggregation),
            scheduler: scheduler.kind,
            loaded: Mutex::new(Loaded { conf: conf.clone(), scheduler }),
            users: Current::new(Users::new(settings.users.clone())),
            racks: Current::new(Racks::new(&settings.racks)?),
            node_sizes: Current::new(reload::node_sizes(conf)?),
            settings,
        })
    }

    pub(crate) fn types(&self) -> &ResourceTypes {
        &self.settings.resources.types
    }

    pub(crate) fn resource(&self, resources: &Resources) -> Option<proto::Resource> {
        Some(encode_resources(resources, self.types()))
    }
}

/// A value that is read often and replaced seldom.
pub(crate) struct Current<T>(RwLock<Arc<T>>);

impl<T> Current<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(RwLock::new(Arc::new(value)))
    }

    pub(crate) fn get(&self) -> Arc<T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set(&self, value: T) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(value);
    }
}
