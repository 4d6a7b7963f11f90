//! What a child process has cost so far. It needs Linux.

use std::{fs, time::Duration};

use harness_host::prelude::BoxError;
use tokio::process::Child;

pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    /// Resident memory, now and at its highest.
    pub(crate) mib: u64,
    pub(crate) peak_mib: u64,
}

impl Usage {
    pub(crate) fn of(process: &Child) -> Result<Self, BoxError> {
        let pid = process.id().ok_or("the host died")?;
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let user_and_system =
            stat.rsplit(')').next().unwrap_or_default().split(' ').skip(12).take(2);
        let ticks = user_and_system.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let mib = |field: &str| -> Result<u64, BoxError> {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            Ok(kib.ok_or("the host died")?.trim().parse::<u64>()? >> 10)
        };
        // Linux always reports a hundred ticks to the second.
        let cpu = Duration::from_millis(ticks * 10);
        Ok(Self { cpu, mib: mib("VmRSS:")?, peak_mib: mib("VmHWM:")? })
    }
}
