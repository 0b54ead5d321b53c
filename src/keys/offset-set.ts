/** Small, since a compacted log's offsets can be very sparse. */
const PAGE_OFFSETS = 4096

/** A set of a partition's offsets, at a bit each. Adding is quickest in order. */
export class OffsetSet {
  readonly #pages = new Map<number, Int32Array>()
  #pageNumber = -1
  #page: Int32Array = new Int32Array(0)

  add(offset: number): void {
    const pageNumber = Math.floor(offset / PAGE_OFFSETS)
    if (pageNumber !== this.#pageNumber) {
      this.#page = this.#pages.get(pageNumber) ?? new Int32Array(PAGE_OFFSETS / 32)
      this.#pages.set(pageNumber, this.#page)
      this.#pageNumber = pageNumber
    }
    const bit = offset - pageNumber * PAGE_OFFSETS
    this.#page[bit >> 5] |= 1 << bit
  }

  has(offset: number): boolean {
    const bit = offset % PAGE_OFFSETS
    const page = this.#pages.get((offset - bit) / PAGE_OFFSETS)
    return page !== undefined && (page[bit >> 5] & (1 << bit)) !== 0
  }
}
