//! What one process has made.

use std::collections::BTreeMap;

use super::cards::{Cards, MIB};

pub type Handle = u64;
pub type Outcome<T = ()> = Result<T, i32>;

pub const INVALID_VALUE: i32 = 1;
pub const OUT_OF_MEMORY: i32 = 2;
const INVALID_DEVICE: i32 = 101;
const INVALID_CONTEXT: i32 = 201;
const POOL_STEP: u64 = 32 * MIB;

pub struct Driver {
    pub cards: Cards,
    /// The card behind each ordinal.
    pub visible: Vec<usize>,
    /// The top is current. One stack serves all threads.
    pub stack: Vec<Handle>,
    pub contexts: BTreeMap<Handle, i32>,
    /// Each ordinal's primary context, and how often it is retained.
    pub primaries: BTreeMap<i32, (Handle, u32)>,
    pub blocks: BTreeMap<Handle, Block>,
    pub mappings: BTreeMap<Handle, Handle>,
    /// An ordinal's default pool has the handle `ordinal + 1`.
    pub pools: BTreeMap<Handle, Pool>,
    /// The graph that every stream is being captured into.
    pub capture: Option<Handle>,
    /// The ordinal and size of each graph's only node, which has the graph's own handle.
    pub graphs: BTreeMap<Handle, (i32, u64)>,
    last_handle: Handle,
}

pub struct Block {
    /// `None` on the host.
    card: Option<usize>,
    bytes: u64,
    owner: Owner,
    pub references: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Context(Handle),
    Pool(Handle),
    Process,
}

#[derive(Default)]
pub struct Pool {
    pub card: Option<usize>,
    pub used: u64,
    pub reserved: u64,
}

impl Driver {
    pub fn start() -> Option<Self> {
        let cards = Cards::open()?;
        let named = |entry: &str| {
            let by_uuid = cards.all.iter().position(|card| card.uuid.starts_with(entry));
            by_uuid.or(entry.parse().ok().filter(|&index| index < cards.all.len())).unwrap_or(0)
        };
        let visible: Vec<_> = match std::env::var("CUDA_VISIBLE_DEVICES") {
            Ok(list) => list.split_terminator(',').map(named).collect(),
            Err(_) => (0..cards.all.len()).collect(),
        };
        let default_pool = |&card| Pool { card: Some(card), ..Pool::default() };
        Some(Self {
            pools: (1..).zip(visible.iter().map(default_pool)).collect(),
            cards,
            visible,
            stack: Vec::new(),
            contexts: BTreeMap::new(),
            primaries: BTreeMap::new(),
            blocks: BTreeMap::new(),
            mappings: BTreeMap::new(),
            capture: None,
            graphs: BTreeMap::new(),
            last_handle: 1 << 40,
        })
    }

    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += 512;
        self.last_handle
    }

    pub fn card(&self, device: i32) -> Outcome<usize> {
        self.visible.get(device as usize).copied().ok_or(INVALID_DEVICE)
    }

    pub fn context(&self) -> Outcome<Handle> {
        self.stack.last().copied().ok_or(INVALID_CONTEXT)
    }

    pub fn device(&self) -> Outcome<i32> {
        self.contexts.get(&self.context()?).copied().ok_or(INVALID_CONTEXT)
    }

    /// Free and total bytes.
    pub fn memory(&self, card: usize) -> [u64; 2] {
        let total = self.cards.all[card].memory_mib * MIB;
        [total.saturating_sub(self.cards.in_use(card)), total]
    }

    pub fn create_context(&mut self, device: i32) -> Outcome<Handle> {
        let (card, context) = (self.card(device)?, self.new_handle());
        self.block(Some(card), self.cards.all[card].context_mib * MIB, Owner::Context(context))?;
        self.contexts.insert(context, device);
        Ok(context)
    }

    pub fn push_context(&mut self, device: i32) -> Outcome<Handle> {
        self.create_context(device).inspect(|&context| self.stack.push(context))
    }

    pub fn destroy_context(&mut self, context: Handle) -> Outcome {
        self.contexts.remove(&context).ok_or(INVALID_CONTEXT)?;
        self.stack.retain(|&other| other != context);
        let owned = self.blocks.iter().filter(|(_, block)| block.owner == Owner::Context(context));
        let owned: Vec<_> = owned.map(|(&handle, _)| handle).collect();
        owned.into_iter().try_for_each(|handle| self.free(handle))
    }

    pub fn retain_primary(&mut self, device: i32) -> Outcome<Handle> {
        let (context, count) = match self.primaries.get(&device) {
            Some(&primary) => primary,
            None => (self.create_context(device)?, 0),
        };
        self.primaries.insert(device, (context, count + 1));
        Ok(context)
    }

    pub fn release_primary(&mut self, device: i32) -> Outcome {
        let (_, count) = self.primaries.get_mut(&device).ok_or(INVALID_CONTEXT)?;
        *count -= 1;
        if *count == 0 { self.reset_primary(device) } else { Ok(()) }
    }

    pub fn reset_primary(&mut self, device: i32) -> Outcome {
        self.primaries.remove(&device).map_or(Ok(()), |(context, _)| self.destroy_context(context))
    }

    pub fn allocate(&mut self, bytes: u64) -> Outcome<Handle> {
        self.block(Some(self.card(self.device()?)?), bytes, Owner::Context(self.context()?))
    }

    /// From the current device's pool, unless another is given.
    pub fn allocate_async(&mut self, bytes: u64, pool: Option<Handle>) -> Outcome<Handle> {
        let device = self.device()?;
        if let Some(graph) = self.capture {
            self.graphs.insert(graph, (device, bytes));
            return Ok(self.new_handle());
        }
        let handle = pool.unwrap_or(device as Handle + 1);
        let pool = self.pools.get_mut(&handle).ok_or(INVALID_VALUE)?;
        let growth = (pool.used + bytes).next_multiple_of(POOL_STEP).saturating_sub(pool.reserved);
        if pool.card.is_some_and(|card| !self.cards.take(card, growth)) {
            return Err(OUT_OF_MEMORY);
        }
        pool.reserved += growth;
        pool.used += bytes;
        self.block(None, bytes, Owner::Pool(handle))
    }

    pub fn trim(&mut self, pool: Handle, keep: u64) -> Outcome {
        let pool = self.pools.get_mut(&pool).ok_or(INVALID_VALUE)?;
        let spare = pool.reserved.saturating_sub(pool.used.max(keep).next_multiple_of(POOL_STEP));
        pool.card.inspect(|&card| self.cards.give(card, spare));
        pool.reserved -= spare;
        Ok(())
    }

    pub fn block(&mut self, card: Option<usize>, bytes: u64, owner: Owner) -> Outcome<Handle> {
        if card.is_some_and(|card| !self.cards.take(card, bytes)) {
            return Err(OUT_OF_MEMORY);
        }
        let handle = self.new_handle();
        self.blocks.insert(handle, Block { card, bytes, owner, references: 1 });
        Ok(handle)
    }

    pub fn share(&mut self, handle: Handle) -> Outcome<Handle> {
        self.blocks.get_mut(&handle).ok_or(INVALID_VALUE)?.references += 1;
        Ok(handle)
    }

    pub fn free(&mut self, handle: Handle) -> Outcome {
        let block = self.blocks.get_mut(&handle).ok_or(INVALID_VALUE)?;
        block.references -= 1;
        if block.references == 0 {
            block.card.inspect(|&card| self.cards.give(card, block.bytes));
            if let Owner::Pool(pool) = block.owner {
                self.pools.entry(pool).and_modify(|pool| pool.used -= block.bytes);
            }
            self.blocks.remove(&handle);
        }
        Ok(())
    }
}
