//! Writes map outputs, fetches them as reducers do, and checks every byte.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_security::MasterKey;

use super::master::APPLICATION;

/// A job token: its identifier, password, kind and service.
pub const TOKEN: &[u8] = b"\x02id\x08password\x0dmapreduce.job\x00";
const PASSWORD: &[u8] = b"password";
/// MapReduce's defaults for one reducer.
const FETCHERS: usize = 5;
const MAPS_PER_FETCH: usize = 20;
/// Each partition is a stretch of the same random bytes, from an offset of its own below this.
const OFFSETS: usize = 65_521;

#[derive(Clone, Copy)]
pub struct Shape {
    maps: usize,
    partitions: usize,
    pub partition_bytes: usize,
}

pub const SHAPES: [Shape; 4] = [
    Shape { maps: 100, partitions: 200, partition_bytes: 4 << 10 },
    Shape { maps: 60, partitions: 100, partition_bytes: 64 << 10 },
    Shape { maps: 20, partitions: 20, partition_bytes: 1 << 20 },
    Shape { maps: 20, partitions: FETCHERS, partition_bytes: 4 << 20 },
];

pub struct Outputs {
    shape: Shape,
    noise: Vec<u8>,
    port: u16,
}

impl Outputs {
    /// Everything is on disk before this returns, so that no write-back runs during a measurement.
    pub fn write(shape: Shape, application_dir: &Path, port: u16) -> anyhow::Result<Self> {
        let mut noise = vec![0; shape.partition_bytes + OFFSETS];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let outputs = Self { shape, noise, port };
        let length = shape.partition_bytes as u64;
        let records = (0..shape.partitions as u64).flat_map(|number| [number * length, length, length]);
        let mut index: Vec<u8> = records.flat_map(u64::to_be_bytes).collect();
        index.extend(u64::from(crc32fast::hash(&index)).to_be_bytes());
        for map in 0..shape.maps {
            let dir = application_dir.join("output").join(outputs.id(map));
            fs::create_dir_all(&dir)?;
            fs::write(dir.join("file.out.index"), &index)?;
            let mut data = BufWriter::new(File::create(dir.join("file.out"))?);
            (0..shape.partitions).try_for_each(|partition| data.write_all(outputs.content(map, partition)))?;
            data.into_inner()?.sync_all()?;
        }
        Ok(outputs)
    }

    /// Returns how many bytes of partitions were fetched. Blocks.
    pub fn fetch_for(&self, duration: Duration) -> anyhow::Result<u64> {
        let deadline = Instant::now() + duration;
        thread::scope(|scope| {
            let fetchers: Vec<_> =
                (0..FETCHERS).map(|own| scope.spawn(move || self.fetch_until(deadline, own))).collect();
            fetchers.into_iter().map(|fetcher| fetcher.join().expect("a fetcher does not panic")).sum()
        })
    }

    fn fetch_until(&self, deadline: Instant, own: usize) -> anyhow::Result<u64> {
        let stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut connection = BufReader::with_capacity(256 << 10, stream);
        let (key, mut bytes) = (MasterKey::new(0, PASSWORD), 0);
        let firsts = (0..self.shape.maps).step_by(MAPS_PER_FETCH);
        let partitions = (own..self.shape.partitions).step_by(FETCHERS).cycle();
        let fetches = partitions.flat_map(|partition| firsts.clone().map(move |first| (partition, first)));
        for (partition, first) in fetches.take_while(|_| Instant::now() < deadline) {
            let maps = first..first + MAPS_PER_FETCH;
            let ids: Vec<_> = maps.clone().map(|map| self.id(map)).collect();
            self.ask(&mut connection, &key, &ids, partition)?;
            for (map, id) in maps.zip(&ids) {
                let length = self.shape.partition_bytes;
                let header =
                    [number(id.len()), id.as_bytes().into(), number(length), number(length), number(partition)];
                expect(&mut connection, &header.concat()).with_context(|| format!("in the header of {id}"))?;
                expect(&mut connection, self.content(map, partition)).with_context(|| format!("in {id}"))?;
                bytes += length as u64;
            }
        }
        Ok(bytes)
    }

    /// Sends the request, and reads the answer up to its body.
    fn ask(
        &self,
        connection: &mut BufReader<TcpStream>,
        key: &MasterKey,
        ids: &[String],
        partition: usize,
    ) -> anyhow::Result<()> {
        let sign = |text: &str| BASE64_STANDARD.encode(key.sign(text.as_bytes()));
        let job = APPLICATION.to_string().replace("application", "job");
        let target = format!("/mapOutput?job={job}&reduce={partition}&map={}", ids.join(","));
        let hash = sign(&format!("{}{target}", self.port));
        let request = format!("GET {target} HTTP/1.1\r\nUrlHash: {hash}\r\nname: mapreduce\r\nversion: 1.0.0\r\n\r\n");
        connection.get_mut().write_all(request.as_bytes())?;
        let lines = connection.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head: Vec<_> = lines.collect::<Result<_, _>>()?;
        ensure!(head.contains(&format!("ReplyHash: {}", sign(&hash))), "a fetch failed: {head:?}");
        Ok(())
    }

    fn id(&self, map: usize) -> String {
        format!("attempt_1700000000000_{:04}_m_{map:06}_0", self.shape.partition_bytes >> 10)
    }

    fn content(&self, map: usize, partition: usize) -> &[u8] {
        &self.noise[(map * self.shape.partitions + partition) % OFFSETS..][..self.shape.partition_bytes]
    }
}

/// Hadoop's variable-length integer.
fn number(value: usize) -> Vec<u8> {
    let digits: Vec<u8> = value.to_be_bytes().into_iter().skip_while(|digit| *digit == 0).collect();
    if value < 128 { vec![value as u8] } else { [vec![0x90 - digits.len() as u8], digits].concat() }
}

fn expect(connection: &mut impl BufRead, mut expected: &[u8]) -> anyhow::Result<()> {
    while !expected.is_empty() {
        let arrived = connection.fill_buf()?;
        let length = arrived.len().min(expected.len());
        ensure!(length > 0 && arrived[..length] == expected[..length], "bytes are wrong or missing");
        connection.consume(length);
        expected = &expected[length..];
    }
    Ok(())
}
