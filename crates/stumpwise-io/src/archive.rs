//! Reads zip archives: a zipped table, and the container of an Excel workbook.
//!
//! A *member* is a file in the archive. Nothing is ever written to disk. A member's declared size
//! is checked against the limit before it is unpacked, and its real size and checksum as it is.

use std::io::{self, BufRead, BufReader, Read};

use stumpwise::text::some_of;
use zip::ZipArchive;

use crate::damage::{UnpackLimit, damaged, decode};
use crate::error::quoted;
use crate::input::{ReadSeek, Seekable};
use crate::{Error, Input, Result, stream};

const KIND: &str = "zip archive";

pub(crate) struct Archive {
    zip: ZipArchive<Box<dyn ReadSeek>>,
    /// Its own size in bytes.
    size: u64,
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub name: String,
    /// The size in bytes that the archive declares for it, unpacked.
    pub size: u64,
    index: usize,
}

impl Archive {
    pub fn open(bytes: &Seekable) -> Result<Self> {
        let reader = bytes.reader()?;
        let zip = decode(KIND, || ZipArchive::new(reader))?;
        let mut members = Vec::new();
        for index in 0..zip.len() {
            let entry = decode(KIND, || zip.by_index_data(index))?;
            if entry.encrypted() {
                return Err(Error::new("the zip archive needs a password: unzip it first"));
            }
            if !entry.is_dir() {
                let name = decode(KIND, || entry.name())?.into_owned();
                members.push(Member { name, size: entry.size(), index });
            }
        }
        Ok(Self { zip, size: bytes.size()?, members })
    }

    pub fn has_member(&self, name: &str) -> bool {
        self.members.iter().any(|member| member.name.eq_ignore_ascii_case(name))
    }

    /// The only file in the archive, apart from the hidden ones that macOS adds.
    pub fn into_only_member(mut self, archive_name: &str) -> Result<Input> {
        let is_hidden = |part: &str| part == "__MACOSX" || (part.starts_with('.') && part != ".");
        let is_visible = |member: &&Member| !member.name.split('/').any(is_hidden);
        let visible: Vec<&Member> = self.members.iter().filter(is_visible).collect();
        let member = match visible[..] {
            [only] => only.clone(),
            [] => return Err(Error::new("the zip archive holds no file")),
            _ => {
                let names = some_of(visible.iter().map(|member| quoted(&member.name)));
                return Err(Error::new(format!(
                    "the zip archive holds several files, {names}: unzip the one that is the table"
                )));
            }
        };
        UnpackLimit::new(self.size, "unzip it first").add(member.size)?;
        let name = format!("{archive_name} (file {})", quoted(&member.name));
        let bytes = stream::from_producer(move |out| {
            self.read_member(&member, |bytes| io::copy(bytes, out).map(drop))
        })?;
        Ok(Input::from_reader(&name, bytes))
    }

    /// Lets `consume` read a member to its end, which verifies its size and checksum.
    pub fn read_member<T>(
        &mut self,
        member: &Member,
        consume: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<T> {
        let file = decode(KIND, || self.zip.by_index(member.index))?;
        // One byte more than declared shows a size that lies, and nothing further is unpacked.
        let mut bytes = BufReader::new(file.take(member.size.saturating_add(1)));
        let result = decode(KIND, || consume(&mut bytes))?;
        if bytes.get_ref().limit() != 1 {
            let name = quoted(&member.name);
            return Err(damaged(KIND, format!("{name} does not have the size that is declared")));
        }
        Ok(result)
    }
}
