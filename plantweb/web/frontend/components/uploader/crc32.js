// CRC-32, compatible with zlib. The Web Crypto digests need HTTPS and cannot be computed incrementally.
const CHUNK_BYTES = 4e6;
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

function updateCrc(crc, bytes) {
  for (let index = 0; index < bytes.length; index++) crc = CRC_TABLE[(crc ^ bytes[index]) & 255] ^ (crc >>> 8);
  return crc;
}

/** Compute the unsigned CRC-32 of `blob`, reading it in chunks. Throws if `signal` is aborted. */
export async function computeCrc32(blob, signal) {
  let crc = -1;
  for (let offset = 0; offset < blob.size; offset += CHUNK_BYTES) {
    signal.throwIfAborted();
    crc = updateCrc(crc, new Uint8Array(await blob.slice(offset, offset + CHUNK_BYTES).arrayBuffer()));
  }
  return ~crc >>> 0;
}
