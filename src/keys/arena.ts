import { KeyfoldError } from '../base/errors.js'

/** A reference is 32 bits: a page number, and a position in units of 8 bytes. Together they address 32 GiB. */
const POSITION_BITS = 21
export const MAX_PAGES = 2 ** (32 - POSITION_BITS)
export const MAX_PAGE_BYTES = 8 << POSITION_BITS
const FIRST_PAGE_BYTES = 16 * 1024

/** Up to here sizes go in steps of 8 bytes; above, in eight steps per doubling. */
const SMALL_BYTES = 512

/** The first word of a free block, which no entry starts with. Its size and the next free block follow. */
const FREE = -1

/** This much can be read at any reference, also at 0 or at a page's last block, so a loop needs no test for those. */
export const READABLE_BYTES = 192

/** Less waste than this isn't worth moving entries for. */
const MIN_WASTE_BYTES = 8 * 1024 * 1024

/** How much `walk` goes through between pauses. */
const WALK_BYTES = 64 * 1024

export const pageOf = (ref: number): number => ref >>> POSITION_BITS
export const positionOf = (ref: number): number => (ref & ((1 << POSITION_BITS) - 1)) << 3
export const refOf = (page: number, position: number): number => (page << POSITION_BITS) | (position >> 3)

/** The size of the block that holds `bytes`. */
export function blockSize(bytes: number): number {
  const slack = bytes <= SMALL_BYTES ? 7 : (1 << (28 - Math.clz32(bytes))) - 1
  return (bytes + slack) & ~slack
}

function sizeClass(size: number): number {
  if (size <= SMALL_BYTES) return size >> 3
  const shift = 28 - Math.clz32(size)
  return (SMALL_BYTES >> 3) + 8 * shift + (size >> shift)
}

export function indexFull(): KeyfoldError {
  return new KeyfoldError('INDEX_FULL', {
    message: 'The keys and values in memory have reached the limit of 32 GiB.',
    remedy: 'Use the LMDB store, or shard the table over several instances.',
  })
}

const NO_BYTES: Buffer = Buffer.alloc(0)
const NO_VIEW = new DataView(new ArrayBuffer(READABLE_BYTES))

export interface ArenaShape {
  pageSizes: number[]
  pageEnds: number[]
  unusedPages: number[]
  oldPages: number[]
  page: number
  evacuatedTo: number
  liveBytes: number
}

/**
 * Off-heap blocks, with a free list per size. When sizes drift, as with values that only grow, freed blocks find no
 * taker; `evacuate` then moves what lives to new pages a little at a time, and lets the old ones go.
 */
export class Arena {
  /** Page 0 stays empty, so that the reference 0 means "none". */
  readonly views: DataView[] = [NO_VIEW]
  readonly buffers: Buffer[] = [NO_BYTES]
  liveBytes = 0
  /** Bytes of pages that have been written to. The rest are address space only. */
  usedBytes = 0
  /** Counts up, until its user resets it. */
  allocatedBytes = 0
  readonly #pageEnds: number[] = [0]
  readonly #unusedPages: number[] = []
  readonly #freeLists = new Int32Array(sizeClass(2 ** 30) + 1)
  #page = 0
  #oldPages = new Set<number>()
  #evacuatedTo = 0

  /** An arena that equals the one with this shape, once its `memory` has been filled from that one's. */
  static ofShape(shape: ArenaShape): Arena {
    const arena = new Arena()
    for (const [page, size] of shape.pageSizes.entries()) {
      arena.#setPage(page, size)
      arena.#pageEnds[page] = shape.pageEnds[page]
      arena.usedBytes += shape.pageEnds[page]
    }
    arena.#unusedPages.push(...shape.unusedPages)
    arena.#oldPages = new Set(shape.oldPages)
    arena.#page = shape.page
    arena.#evacuatedTo = shape.evacuatedTo
    arena.liveBytes = shape.liveBytes
    return arena
  }

  get shape(): ArenaShape {
    return {
      pageSizes: this.buffers.map(({ length }) => length),
      pageEnds: [...this.#pageEnds],
      unusedPages: [...this.#unusedPages],
      oldPages: [...this.#oldPages],
      page: this.#page,
      evacuatedTo: this.#evacuatedTo,
      liveBytes: this.liveBytes,
    }
  }

  get memory(): Buffer[] {
    const pages = this.buffers.map((buffer, page) => buffer.subarray(0, this.#pageEnds[page]))
    return [Buffer.from(this.#freeLists.buffer), ...pages]
  }

  /** Takes over the pages of another arena, uncopied. Returns the function that translates its references. */
  adopt({ pageEnds, liveBytes }: ArenaShape, pages: readonly ArrayBuffer[]): (ref: number) => number {
    this.liveBytes += liveBytes
    const numbers = pages.map((memory, theirs) => {
      if (pageEnds[theirs] === 0) return 0
      const page = this.#freePageNumber()
      this.buffers[page] = Buffer.from(memory, 0, memory.byteLength - READABLE_BYTES)
      this.views[page] = new DataView(memory)
      this.#pageEnds[page] = pageEnds[theirs]
      this.usedBytes += pageEnds[theirs]
      return page
    })
    return (ref) => refOf(numbers[pageOf(ref)], positionOf(ref))
  }

  /** `size` comes from `blockSize`, and is at least 16. */
  allocate(size: number): number {
    this.liveBytes += size
    this.allocatedBytes += size
    const list = sizeClass(size)
    const reused = this.#freeLists[list]
    if (reused !== 0) {
      this.#freeLists[list] = this.views[pageOf(reused)].getInt32(positionOf(reused) + 8, true)
      return reused
    }
    if (this.#pageEnds[this.#page] + size > this.buffers[this.#page].length) this.#addPage(size)
    const position = this.#pageEnds[this.#page]
    this.#pageEnds[this.#page] = position + size
    this.usedBytes += size
    return refOf(this.#page, position)
  }

  free(ref: number, size: number): void {
    const view = this.views[pageOf(ref)]
    const position = positionOf(ref)
    this.liveBytes -= size
    view.setInt32(position, FREE, true)
    view.setInt32(position + 4, size, true)
    if (this.#oldPages.size > 0 && this.#oldPages.has(pageOf(ref))) return
    const list = sizeClass(size)
    view.setInt32(position + 8, this.#freeLists[list], true)
    this.#freeLists[list] = ref
  }

  /** Visits the blocks in the order of memory, with pauses. `visit` gets those in use, and returns their size. */
  *walk(visit: (ref: number) => number, visitFree?: (ref: number, size: number) => void): Generator<void> {
    const walkPart = (page: number, from: number, to: number): number => {
      const view = this.views[page]
      let at = from
      for (let size: number; at < to; at += size) {
        const isFree = view.getInt32(at, true) === FREE
        size = isFree ? view.getInt32(at + 4, true) : visit(refOf(page, at))
        if (isFree) visitFree?.(refOf(page, at), size)
      }
      return at
    }
    for (const [page, end] of this.#pageEnds.entries()) {
      for (let at = 0; at < end; yield) at = walkPart(page, at, Math.min(at + WALK_BYTES, end))
    }
  }

  get needsEvacuation(): boolean {
    return this.#oldPages.size > 0 || this.usedBytes - this.liveBytes > Math.max(MIN_WASTE_BYTES, this.liveBytes / 2)
  }

  /** Goes through about `budgetBytes` of old pages. `move` must put a block elsewhere, and free it. */
  evacuate(budgetBytes: number, move: (ref: number) => void): void {
    if (this.#oldPages.size === 0) {
      this.#oldPages = new Set([...this.buffers.keys()].filter((page) => this.buffers[page] !== NO_BYTES))
      this.#freeLists.fill(0)
      this.#page = 0
    }
    let budget = budgetBytes
    for (const page of this.#oldPages) {
      const view = this.views[page]
      while (this.#evacuatedTo < this.#pageEnds[page]) {
        if (budget <= 0) return
        if (view.getInt32(this.#evacuatedTo, true) !== FREE) move(refOf(page, this.#evacuatedTo))
        const size = view.getInt32(this.#evacuatedTo + 4, true)
        this.#evacuatedTo += size
        budget -= size
      }
      this.#release(page)
    }
  }

  #freePageNumber(): number {
    const page = this.#unusedPages.pop() ?? this.views.length
    if (page >= MAX_PAGES) throw indexFull()
    return page
  }

  #addPage(neededBytes: number): void {
    const page = this.#freePageNumber()
    const size = Math.max(neededBytes, Math.min(MAX_PAGE_BYTES, Math.max(FIRST_PAGE_BYTES, this.liveBytes)))
    this.#setPage(page, size)
    this.#page = page
  }

  #setPage(page: number, size: number): void {
    // Zeroed, or the padding of blocks would carry other memory of this process into a snapshot file.
    this.buffers[page] = size === 0 ? NO_BYTES : Buffer.alloc(size + READABLE_BYTES).subarray(0, size)
    this.views[page] = size === 0 ? NO_VIEW : new DataView(this.buffers[page].buffer)
    this.#pageEnds[page] = 0
  }

  #release(page: number): void {
    this.usedBytes -= this.#pageEnds[page]
    this.#setPage(page, 0)
    this.#evacuatedTo = 0
    this.#oldPages.delete(page)
    this.#unusedPages.push(page)
  }
}
