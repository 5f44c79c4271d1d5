use berth_core::inventory::MigMode;
use berth_core::units::Mib;
use berth_gpu::virtual_gpus::{VirtualDriver, VirtualSpec};
use berth_gpu::{Driver, DriverError};
use tempfile::NamedTempFile;

use crate::{assert_refused, driver_of};

/// Each card's product, total and reserved MiB, and MIG mode.
pub type Summary = Vec<(String, u64, u64, Result<MigMode, DriverError>)>;

pub fn summary(driver: &mut VirtualDriver) -> Summary {
    let cards = driver.discover().unwrap().cards.into_iter().map(|card| card.spec).enumerate();
    cards
        .map(|(gpu, spec)| {
            let product = spec.model.product().to_owned();
            (product, spec.total_memory.0, spec.reserved_memory.0, driver.mig_mode(gpu))
        })
        .collect()
}

fn gpu(product: &str, total: &str, reserved: &str, mig: &str) -> String {
    format!(
        "<gpu>
           <product_name>{product}</product_name>
           <mig_mode><current_mig>{mig}</current_mig></mig_mode>
           <mig_devices><mig_device>
             <fb_memory_usage><total>1 MiB</total></fb_memory_usage>
           </mig_device></mig_devices>
           <fb_memory_usage><total>{total}</total><reserved>{reserved}</reserved></fb_memory_usage>
         </gpu>\n"
    )
}

fn t4() -> String {
    gpu("Tesla T4", "15360 MiB", "400 MiB", "N/A")
}

fn lost() -> String {
    gpu("Tesla T4", "GPU is lost", "GPU is lost", "N/A")
}

fn report(gpus: &[String]) -> String {
    format!(
        "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n\
         <nvidia_smi_log>\n<attached_gpus>{}</attached_gpus>\n{}</nvidia_smi_log>\n",
        gpus.len(),
        gpus.concat()
    )
}

pub fn with_file<T>(content: impl AsRef<[u8]>, read: impl FnOnce(&str) -> T) -> T {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    read(file.path().to_str().unwrap())
}

#[test]
fn sizes_and_modes_come_from_the_file_and_geometry_from_the_catalogue() {
    let cards = [
        ("NVIDIA A100 80GB PCIe", 81_920, 700, "Enabled", MigMode::On),
        ("NVIDIA H100 PCIe", 81_559, 0, "Disabled", MigMode::Off),
        ("NVIDIA A100-SXM4-40GB", 40_960, 500, "N/A", MigMode::Unsupported),
        ("NVIDIA H20", 97_871, 500, "Enabled", MigMode::Unsupported),
        ("NVIDIA H200", 71_000, 500, "Disabled", MigMode::Unsupported),
        ("NVIDIA B200", 280_000, 500, "Disabled", MigMode::Unsupported),
    ];
    let xml = report(&cards.map(|(product, total, reserved, mig, _)| {
        gpu(product, &format!("{total} MiB"), &format!("{reserved} MiB"), mig)
    }));
    let mut driver = with_file(xml, driver_of);
    let expected = cards
        .map(|(product, total, reserved, _, mode)| (product.into(), total, reserved, Ok(mode)));
    assert_eq!(summary(&mut driver), expected);
    assert_eq!(driver.mig_geometry(0), driver_of("a100-80gb").mig_geometry(0));
    assert_eq!(driver.mig_geometry(1), driver_of("h100-80gb").mig_geometry(0));
}

#[test]
fn an_old_driver_reports_no_reserve() {
    let xml = report(&[t4().replace("<reserved>400 MiB</reserved>", "")]);
    let cards = with_file(xml, driver_of).discover().unwrap().cards;
    assert_eq!(cards[0].spec.capacity(), Mib(15_360));
}

#[test]
fn a_lost_card_keeps_its_place() {
    let mut driver = with_file(report(&[t4(), lost(), t4()]), driver_of);
    let cards = driver.discover().unwrap().cards;
    let faults: Vec<_> = cards.into_iter().map(|card| card.unreadable).collect();
    assert_eq!(faults, [None, Some(DriverError::GpuLost), None]);
    assert_eq!(driver.processes(1), Err(DriverError::GpuLost));
    assert_eq!(driver.used_memory(2), Ok(Mib::ZERO));
}

#[test]
fn files_are_read_as_people_save_them() {
    let xml = report(&[t4()]);
    let windows = format!("\u{feff}{}", xml.replace('\n', "\r\n"));
    for saved in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        format!("\x1b[32mana@box\x1b[0m:~$ nvidia-smi -q -x\n{xml}ana@box:~$ ").into_bytes(),
        xml.replace(">Tesla T4<", ">\n  Tesla T4\n<").into_bytes(),
    ] {
        let expected = [("Tesla T4".to_owned(), 15_360, 400, Ok(MigMode::Unsupported))];
        assert_eq!(summary(&mut with_file(saved, driver_of)), expected);
    }
}

#[test]
fn a_file_prints_as_its_absolute_path() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().canonicalize().unwrap().join("t4:2, old");
    std::fs::write(&path, report(&[t4()])).unwrap();
    let up_to_root = "../".repeat(std::env::current_dir().unwrap().components().count());
    let spec = VirtualSpec::parse(&format!("{up_to_root}{}", path.display())).unwrap();
    assert_eq!(spec.to_string(), path.to_str().unwrap());
    assert_eq!(VirtualSpec::parse(&spec.to_string()).unwrap(), spec);
}

#[test]
fn a_faulty_file_is_told_what_is_wrong() {
    let good = report(&[t4()]);
    for (content, expected) in [
        (String::new(), "save one with `nvidia-smi -q -x"),
        ("=====NVSMI LOG=====\nAttached GPUs : 1\n".to_owned(), "save one with `nvidia-smi -q -x"),
        (good[..good.len() / 2].to_owned(), "is truncated"),
        (good.repeat(2), "holds several reports"),
        (good.replace(">1</attached", ">4</attached"), "declares 4 GPUs but holds 1"),
        (good.replace("</product_name>", "</name>"), "at 6:"),
        (report(&["<a>".repeat(100_000)]), "nest over 64 deep"),
        (report(&[]), "holds 0 GPUs"),
        (report(&vec![t4(); 65]), "holds 65 GPUs"),
        (report(&[lost()]), "no working GPU"),
        (good.replace("Tesla T4", ""), "no product_name for GPU 0"),
        (good.replace("15360 MiB", "N/A"), "\"N/A\" as the fb_memory_usage/total of GPU 0"),
        (good.replace("15360", "0"), "\"0 MiB\" as the fb_memory_usage/total"),
        (good.replace("15360", &u64::MAX.to_string()), "as the fb_memory_usage/total"),
        (good.replace("400", "15360"), "below the total"),
        (good.replace("N/A", "Maybe"), "Enabled, Disabled or N/A"),
        (" ".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        with_file(content, |path| assert_refused(path, expected));
    }
}
