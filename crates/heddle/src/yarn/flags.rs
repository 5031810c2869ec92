//! `yarn`'s spelling of flags, and those of its flags that heddle lacks.

use std::ffi::OsString;

/// The commands whose flags `yarn` spells with one dash.
const COMMANDS: [&str; 10] =
    ["application", "app", "applicationattempt", "container", "node", "queue", "logs", "top", "cluster", "rmadmin"];

/// A command, or none for all of them; its flags; and what they would need.
const UNBUILT: [(&str, &str, &str); 11] = [
    ("app", SERVICE_FLAGS, "YARN services"),
    ("application", SERVICE_FLAGS, "YARN services"),
    ("container", "appTypes components states version", "YARN services"),
    ("container", "shell", "a shell in a container"),
    ("cluster", "lna list-node-attributes", "node attributes"),
    ("cluster", "dnl directly-access-node-label-store", "direct access to the store of labels"),
    ("rmadmin", "directlyAccessNodeLabelStore", "direct access to the store of labels"),
    ("rmadmin", "refreshServiceAcl", "hadoop-policy.xml"),
    ("rmadmin", "transitionToObserver failover", "observers or a failover controller; use -transitionToStandby"),
    ("", "clusterId subClusterId sc", "federation"),
    ("", "D conf fs jt", "Hadoop's generic options; put the setting in the files of HADOOP_CONF_DIR"),
];
const SERVICE_FLAGS: &str = "launch start stop save destroy flex component components decommission instances \
                             enableFastLaunch upgrade express initiate finalize autoFinalize cancel";

/// Turns `application -list` into `application --list`, and refuses a flag that is not built.
pub fn with_double_dashes(mut arguments: Vec<OsString>) -> anyhow::Result<Vec<OsString>> {
    let Some(command) = COMMANDS.into_iter().find(|name| arguments.get(1).is_some_and(|command| command == name))
    else {
        return Ok(arguments);
    };
    for argument in &mut arguments[2..] {
        let Some(flag) = argument.to_str().and_then(|text| text.strip_prefix('-')) else { continue };
        let name = if flag.starts_with('D') { "D" } else { flag.trim_start_matches('-') };
        let lacks = |(own, flags, _): &(&str, &str, _)| {
            (own.is_empty() || *own == command) && flags.split(' ').any(|unbuilt| unbuilt == name)
        };
        if let Some((_, _, feature)) = UNBUILT.into_iter().find(lacks) {
            anyhow::bail!("`{command} -{name}` is not built: heddle does not support {feature}");
        }
        if flag.len() > 1 && flag.starts_with(|first: char| first.is_ascii_alphabetic()) {
            *argument = format!("--{flag}").into();
        }
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(line: &str) -> anyhow::Result<OsString> {
        Ok(with_double_dashes(line.split(' ').map(Into::into).collect())?.join(" ".as_ref()))
    }

    #[test]
    fn numbers_short_flags_and_other_commands_keep_one_dash() {
        assert_eq!(translated("yarn logs -am -1 --size -20").unwrap(), "yarn logs --am -1 --size -20");
        assert_eq!(translated("yarn rmadmin -refreshNodes -g").unwrap(), "yarn rmadmin --refreshNodes -g");
        assert_eq!(translated("heddle run ls -la -Dx").unwrap(), "heddle run ls -la -Dx");
    }

    #[test]
    fn a_flag_is_unbuilt_only_in_its_own_command() {
        assert!(translated("yarn container -states READY").unwrap_err().to_string().ends_with("YARN services"));
        assert!(translated("yarn node -list -states LOST").is_ok());
        assert!(translated("yarn node -Da=b -list").unwrap_err().to_string().starts_with("`node -D` is not built"));
    }
}
