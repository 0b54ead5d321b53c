// A seeded workload on the table inventory.products.
import { seeded } from '../../support/projection.js'

/** Uncompressed, so that a few kilobytes are enough to be stored out of line. */
const LARGE_COLUMNS = ['description', 'photo', 'tags', 'counts']

export const SCHEMA = `
  CREATE SCHEMA inventory;
  CREATE TABLE inventory.products (
    id bigint PRIMARY KEY, name text NOT NULL, quantity integer DEFAULT 3, price numeric(24, 2), weight numeric,
    made date, opens time, seen timestamp, active boolean,
    description text, photo bytea, tags text[], counts integer[]
  );
  ${LARGE_COLUMNS.map((column) => `ALTER TABLE inventory.products ALTER ${column} SET STORAGE EXTERNAL;`).join('\n')}
  CREATE TABLE inventory.stock (site text, item integer, price numeric(8, 2), note text, PRIMARY KEY (site, item));
  ALTER TABLE inventory.stock ALTER note SET STORAGE EXTERNAL;
  CREATE TABLE inventory.readings (id integer PRIMARY KEY, site text, ratios double precision[]);
  ALTER TABLE inventory.readings ALTER ratios SET STORAGE EXTERNAL;
  INSERT INTO inventory.readings VALUES (1, 'a', array_fill(0.5::float8, ARRAY[400]));`

/** `SELECT *`, with decimals as strings and bytes in base64, as a projection spells them. */
export const SELECT_PRODUCTS = `
  SELECT to_jsonb(p) || jsonb_build_object(
    'price', price::text, 'weight', trim_scale(weight)::text, 'photo', translate(encode(photo, 'base64'), E'\\n', '')
  ) FROM inventory.products p`

export const SELECT_STOCK = `SELECT to_jsonb(s) || jsonb_build_object('price', price::text) FROM inventory.stock s`

/** Neighbours up here are one number to `JSON.parse`. */
const FIRST_ID = 2n ** 53n
const IDS = 60

export function workload(seed: number): (statements: number) => string {
  const random = seeded(seed)
  const pick = (...choices: string[]) => choices[random(choices.length)]
  const id = () => FIRST_ID + BigInt(random(IDS))
  const large = () => `repeat(md5('${random(1e9)}'), 120)`
  const values: Record<string, () => string> = {
    name: () => `'prodüct "${random(1000)}"'`,
    quantity: () => pick('NULL', 'DEFAULT', String(random(100))),
    price: () => pick('-0.02', '123456789012345678901.23', `${random(1e5) - 5e4}.${random(100)}`),
    weight: () => pick('NULL', `${random(1000)}.${random(1e6)}`),
    made: () => pick("'infinity'", "'-infinity'", `date '1960-01-01' + ${random(30_000)}`),
    opens: () => `time '00:00' + interval '${random(86_400)}.${random(1e6)} s'`,
    seen: () =>
      pick(
        "'infinity'",
        "'-infinity'",
        "'9999-12-31 23:59:59.999999'",
        `timestamp '1960-01-01' + interval '${random(2e9)}.${random(1e6)} s'`,
      ),
    active: () => pick('true', 'false', 'NULL'),
    description: () => pick(large(), large(), "'short'", 'NULL'),
    photo: () => pick(`convert_to(${large()}, 'UTF8')`, 'NULL'),
    tags: () => pick(`ARRAY[${large()}, 'b']`, "'{}'"),
    counts: () => pick(`array_fill(${random(1000)}, ARRAY[700])`, 'NULL'),
  }
  const columns = Object.keys(values)
  function statement(): string {
    const [dice, key, other] = [random(20), id(), id()]
    const column = pick(...columns)
    const item = `'s${random(2)}', ${random(6)}`
    if (dice < 6) {
      return `INSERT INTO inventory.products VALUES (${key}, ${columns.map((name) => values[name]())}) ON CONFLICT DO NOTHING;`
    }
    if (dice < 12)
      return `UPDATE inventory.products SET ${column} = ${values[column]()} WHERE id BETWEEN ${key} AND ${key} + 2;`
    if (dice < 14) return `DELETE FROM inventory.products WHERE id = ${key};`
    if (dice < 17) {
      return `UPDATE inventory.products SET id = ${other} WHERE id = ${key} AND NOT EXISTS (SELECT FROM inventory.products WHERE id = ${other});`
    }
    if (dice < 18) return `DELETE FROM inventory.stock WHERE (site, item) = (${item});`
    return `INSERT INTO inventory.stock VALUES (${item}, 1, ${large()}) ON CONFLICT (site, item) DO UPDATE SET price = ${random(1000)}.10;`
  }
  return (statements) => Array.from({ length: statements }, statement).join('\n')
}
