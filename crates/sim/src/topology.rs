//! Writes the directory that stands in for the driver's sysfs topology (kfd_topology.c) and its
//! module's parameters.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use rocr_sim_machine::{Gpu, Machine};

const HEAP_SYSTEM: u64 = 0;
const HEAP_VRAM_PUBLIC: u64 = 1;
const HEAP_VRAM_PRIVATE: u64 = 2;
const SYSTEM_MEMORY_BYTES: u64 = 64 << 30;

/// File contents by relative path.
#[derive(Default, Hash)]
struct Tree(Vec<(String, String)>);

impl Tree {
    fn text(&mut self, path: String, value: impl ToString) {
        self.0.push((path, value.to_string() + "\n"));
    }

    fn properties(&mut self, path: String, properties: &[(&str, u64)]) {
        let lines = properties
            .iter()
            .map(|(name, value)| format!("{name} {value}\n"));
        self.0.push((path, lines.collect()));
    }

    fn bank(&mut self, node: usize, heap_type: u64, bytes: u64) {
        self.properties(
            format!("nodes/{node}/mem_banks/0/properties"),
            &[
                ("heap_type", heap_type),
                ("size_in_bytes", bytes),
                ("flags", 0),
                ("width", 256),
                ("mem_clk_max", 1000),
            ],
        );
    }

    fn link(&mut self, from: usize, index: usize, to: usize, has_atomics: bool) {
        const PCI_EXPRESS: u64 = 2;
        const ENABLED: u64 = 1;
        const NO_ATOMICS: u64 = 0b11 << 2;
        self.properties(
            format!("nodes/{from}/io_links/{index}/properties"),
            &[
                ("type", PCI_EXPRESS),
                ("node_from", from as u64),
                ("node_to", to as u64),
                ("weight", 20),
                ("flags", ENABLED | if has_atomics { 0 } else { NO_ATOMICS }),
            ],
        );
    }

    fn write(&self, root: &Path) -> io::Result<()> {
        for (path, contents) in &self.0 {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::write(path, contents)?;
        }
        Ok(())
    }
}

/// Returns a directory that describes `machine`.
///
/// The launcher execs and so cannot clean up. Equal machines share one directory instead.
pub fn publish(machine: &Machine) -> Result<PathBuf> {
    let tree = describe(machine);
    let mut hasher = DefaultHasher::new();
    tree.hash(&mut hasher);
    let parent = private_directory()?;
    let directory = parent.join(format!("{:016x}", hasher.finish()));
    if !directory.exists() {
        let draft = tempfile::tempdir_in(&parent)?;
        tree.write(draft.path())
            .and_then(|()| fs::rename(&draft, &directory))
            // Another launcher may have won the race.
            .or_else(|error| {
                if directory.exists() {
                    Ok(())
                } else {
                    Err(error)
                }
            })
            .with_context(|| format!("cannot write {}", directory.display()))?;
    }
    Ok(directory)
}

fn private_directory() -> Result<PathBuf> {
    let user = fs::metadata("/proc/self")
        .context("cannot read /proc/self")?
        .uid();
    let path = std::path::absolute(env::temp_dir().join(format!("rocr-sim-{user}")))?;
    let created = fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path);
    created.with_context(|| format!("cannot create {}", path.display()))?;
    let owner = fs::symlink_metadata(&path)?.uid();
    ensure!(owner == user, "{} belongs to another user", path.display());
    Ok(path)
}

fn describe(machine: &Machine) -> Tree {
    let mut tree = Tree::default();
    tree.text("generation_id".into(), 1);
    tree.properties(
        "system_properties".into(),
        &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)],
    );
    tree.text("parameters/cwsr_enable".into(), u8::from(!machine.no_cwsr));
    tree.text(
        "parameters/queue_preemption_timeout_ms".into(),
        machine.preemption_timeout,
    );
    let gpus = machine.gpus();
    // The CPU has a link only to VRAM that it can reach.
    let cpu_links = if machine.small_bar { 0 } else { gpus.len() };
    describe_cpu(&mut tree, cpu_links);
    for gpu in &gpus {
        describe_gpu(&mut tree, gpu, machine);
    }
    tree
}

fn describe_cpu(tree: &mut Tree, links: usize) {
    tree.text("nodes/0/gpu_id".into(), 0);
    tree.text("nodes/0/name".into(), "");
    tree.properties(
        "nodes/0/properties".into(),
        &[
            ("cpu_cores_count", 1),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", links as u64),
            ("cpu_core_id_base", 0),
            ("gfx_target_version", 0),
            ("drm_render_minor", 0),
            ("max_engine_clk_ccompute", 3000),
        ],
    );
    tree.bank(0, HEAP_SYSTEM, SYSTEM_MEMORY_BYTES);
    for link in 0..links {
        tree.link(0, link, link + 1, true);
    }
}

fn describe_gpu(tree: &mut Tree, gpu: &Gpu, machine: &Machine) {
    let (node, model, shape) = (gpu.index + 1, gpu.model, gpu.shape);
    let simd_id_base = 0x8000_0000 + 0x1000 * gpu.index as u64;
    tree.text(format!("nodes/{node}/gpu_id"), gpu.id());
    tree.text(format!("nodes/{node}/name"), model.isa);
    tree.properties(
        format!("nodes/{node}/properties"),
        &[
            ("cpu_cores_count", 0),
            ("simd_count", gpu.simd_count().into()),
            ("mem_banks_count", 1),
            ("caches_count", 2),
            ("io_links_count", 1),
            ("cpu_core_id_base", 0),
            ("simd_id_base", simd_id_base),
            ("max_waves_per_simd", model.waves_per_simd().into()),
            ("lds_size_in_kb", (model.lds_bytes() >> 10).into()),
            ("gds_size_in_kb", 0),
            ("num_gws", 64),
            ("wave_front_size", if model.is_rdna() { 32 } else { 64 }),
            ("array_count", (gpu.array_count() * shape.xccs).into()),
            ("simd_arrays_per_engine", shape.arrays.into()),
            (
                "cu_per_simd_array",
                shape.compute_units.div_ceil(gpu.array_count()).into(),
            ),
            ("simd_per_cu", model.simds_per_unit().into()),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", model.version.into()),
            ("vendor_id", Gpu::VENDOR_ID.into()),
            ("device_id", model.device_id.into()),
            ("location_id", gpu.location_id().into()),
            ("domain", 0),
            ("drm_render_minor", gpu.render_minor().into()),
            ("hive_id", 0),
            ("num_sdma_engines", 2),
            ("num_sdma_xgmi_engines", 0),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", 1500),
            ("local_mem_size", 0),
            ("fw_version", gpu.firmware_version().into()),
            ("capability", gpu.capability().into()),
            ("debug_prop", gpu.debug_properties().into()),
            ("sdma_fw_version", 100),
            ("unique_id", 0x51d0_0000_0000_0000 + u64::from(gpu.id())),
            ("num_xcc", shape.xccs.into()),
            ("max_engine_clk_ccompute", 3000),
        ],
    );
    let heap = if machine.small_bar {
        HEAP_VRAM_PRIVATE
    } else {
        HEAP_VRAM_PUBLIC
    };
    tree.bank(node, heap, gpu.vram_bytes());
    tree.link(node, 0, 0, !machine.no_pcie_atomics);
    for (level, kib) in [(1, 16), (2, 4096)] {
        const DATA_CACHE_OF_GPU: u64 = 0x9;
        tree.properties(
            format!("nodes/{node}/caches/{}/properties", level - 1),
            &[
                ("processor_id_low", simd_id_base),
                ("level", level),
                ("size", kib),
                ("cache_line_size", 64),
                ("type", DATA_CACHE_OF_GPU),
            ],
        );
    }
}
