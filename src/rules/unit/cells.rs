//! Cells as typed values.

use crate::Result;
use crate::store::{self, Address, CellRange, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct Cells<'a> {
    pub transaction: &'a mut dyn Transaction,
    pub(super) wrote: bool,
}

impl Cells<'_> {
    pub fn get<T: DeserializeOwned>(&mut self, address: Address) -> Result<Option<T>> {
        Ok(self.get_all(&[address])?.pop().flatten())
    }

    pub fn get_all<T: DeserializeOwned>(&mut self, addresses: &[Address]) -> Result<Vec<Option<T>>> {
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let values = self.transaction.cells(addresses)?;
        values.iter().map(|value| value.as_deref().map(store::decode).transpose()).collect()
    }

    pub fn list<T: DeserializeOwned>(&mut self, range: CellRange) -> Result<Vec<(Address, T)>> {
        Ok(self.list_all(&[range])?.pop().unwrap_or_default())
    }

    pub fn list_all<T: DeserializeOwned>(&mut self, ranges: &[CellRange]) -> Result<Vec<Vec<(Address, T)>>> {
        let decode = |(address, value): (Address, store::Value)| Ok((address, store::decode(&value)?));
        self.transaction.list_cells(ranges)?.into_iter().map(|cells| cells.into_iter().map(decode).collect()).collect()
    }

    pub fn put<T: Serialize + ?Sized>(&mut self, address: Address, value: &T) -> Result<()> {
        self.wrote = true;
        self.transaction.put_cell(address, Some(store::encode(value)?));
        Ok(())
    }

    /// A value that is the default takes no room.
    pub fn put_unless_default<T: Serialize + Default + PartialEq>(
        &mut self,
        address: Address,
        value: &T,
    ) -> Result<()> {
        if *value == T::default() {
            self.delete(address);
            return Ok(());
        }
        self.put(address, value)
    }

    pub fn delete(&mut self, address: Address) {
        self.wrote = true;
        self.transaction.put_cell(address, None);
    }
}
