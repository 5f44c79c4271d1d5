//! Functions that report errors: events, counters and the recovery action.

use std::thread::sleep;
use std::time::Duration;

use super::context::{Context, Kind};
use super::pointer::Pointer;
use super::status;
use crate::abi::{self, EventData, FieldValue, Handle};
use crate::events::EventSet;
use crate::{Code, Gpu};

export! {
    fn nvmlDeviceGetSupportedEventTypes(context, device: Handle, kinds: Pointer<u64>) {
        kinds.write(supported_events(context.gpu(device)?))
    }

    fn nvmlEventSetCreate(context, set: Pointer<Handle>) {
        set.write(context.handle(Kind::EventSet, 0, context.machine.event_sets.len() as u32))?;
        context.machine.event_sets.push(Some(EventSet::default()));
        Ok(())
    }

    fn nvmlDeviceRegisterEvents(context, device: Handle, kinds: u64, set: Handle) {
        let gpu = context.index(device)?;
        if kinds & !supported_events(context.gpu(device)?) != 0 {
            return Err(Code::NotSupported);
        }
        event_set(context, set)?.registered.push((gpu, kinds));
        Ok(())
    }

    fn nvmlEventSetWait_v2(context, set: Handle, data: Pointer<EventData>, timeout_ms: u32) {
        data.address()?;
        let Some(event) = event_set(context, set)?.queue.pop_front() else {
            for (gpu, _) in event_set(context, set)?.registered.clone() {
                context.gpu_at(gpu)?;
            }
            // The machine is locked meanwhile, so a caller that waits holds up its test.
            sleep(Duration::from_millis(timeout_ms.into()));
            return Err(Code::Timeout);
        };
        data.write(EventData {
            device: context.handle(Kind::Gpu, event.gpu, 0),
            eventType: event.kind,
            eventData: event.xid.into(),
            gpuInstanceId: event.gi_id.unwrap_or(u32::MAX),
            computeInstanceId: event.ci_id.unwrap_or(u32::MAX),
        })
    }

    fn nvmlEventSetFree(context, set: Handle) {
        event_set(context, set)?;
        context.machine.event_sets[set.serial() as usize] = None;
        Ok(())
    }

    fn nvmlDeviceGetTotalEccErrors(
        context, device: Handle, kind: u32, counter: u32, count: Pointer<u64>
    ) {
        let uncorrected = context.gpu(device)?.uncorrected_errors.ok_or(Code::NotSupported)?;
        match (kind, counter) {
            (abi::MEMORY_ERROR_TYPE_UNCORRECTED, abi::VOLATILE_ECC) => count.write(uncorrected),
            (0 | 1, 0 | 1) => count.write(0),
            _ => Err(Code::InvalidArgument),
        }
    }

    fn nvmlDeviceGetFieldValues(context, device: Handle, count: i32, fields: Pointer<FieldValue>) {
        let gpu = context.gpu(device)?;
        let count = usize::try_from(count).map_err(|_| Code::InvalidArgument)?;
        let answer = |field: FieldValue| {
            let is_known = field.fieldId == abi::FI_DEV_GET_GPU_RECOVERY_ACTION;
            let value = gpu.recovery_action.filter(|_| is_known).ok_or(Code::NotSupported);
            FieldValue {
                valueType: abi::VALUE_TYPE_UNSIGNED_INT,
                nvmlReturn: status(value.map(drop)),
                // The header leaves the value undefined after a failure, so this one would mislead.
                value: value.unwrap_or(abi::GPU_RECOVERY_ACTION_GPU_RESET).into(),
                ..field
            }
        };
        fields.write_all(fields.read_all(count)?.into_iter().map(answer)).map(drop)
    }
}

fn supported_events(gpu: &Gpu) -> u64 {
    abi::EVENT_XID | gpu.uncorrected_errors.map_or(0, |_| abi::EVENT_DOUBLE_BIT)
}

fn event_set<'a>(context: &'a mut Context<'_>, set: Handle) -> Result<&'a mut EventSet, Code> {
    let is_current = set.0 == context.handle(Kind::EventSet, 0, set.serial()).0;
    let found = context.machine.event_sets.get_mut(set.serial() as usize).filter(|_| is_current);
    found.and_then(Option::as_mut).ok_or(Code::InvalidArgument)
}
