// Where each block, rack and node goes on the map: a rack is a column of nodes, and a node is a row of GPUs.

const CELL_SIZES = Array.from({ length: 63 }, (_, index) => 64 - index);
const ROW_CELLS = 8;
const RACK_NODES = 32;
const TINY_CELL = 8;
export const TITLE = 20;

/** With the largest cells at which everything fits. If none does, the map is taller than `height`, and scrolls. */
export function layOut(blocks, width, height) {
  const shapes = blocks.map((block) => ({ block, columns: block.racks.flatMap(columnsOf) }));
  let plan;
  for (const cell of CELL_SIZES) {
    plan = arrange(shapes, measures(cell), width);
    if (plan.height <= height && plan.width <= width) break;
  }
  // One pixel more on a tiny cell is a large step, so the height that is left over goes to the rows.
  for (let pitch = 2 * plan.cell; plan.cell < TINY_CELL && pitch > plan.cell; pitch--) {
    const taller = arrange(shapes, { ...measures(plan.cell), pitch }, width);
    if (taller.height <= height) return taller;
  }
  return plan;
}

export const rowsOf = (node) => Math.ceil(node.gpus.length / ROW_CELLS) || 1;
export const cellAt = (index) => [index % ROW_CELLS, Math.floor(index / ROW_CELLS)];

/** A rack that is too tall takes several columns. */
function columnsOf(rack) {
  const count = Math.ceil(rack.nodes.length / RACK_NODES);
  const size = Math.ceil(rack.nodes.length / count);
  return Array.from({ length: count }, (_, index) => {
    const nodes = rack.nodes.slice(index * size, (index + 1) * size);
    const cells = Math.min(ROW_CELLS, Math.max(2, ...nodes.map((node) => node.gpus.length)));
    return { rack, first: index === 0, nodes, cells, rows: nodes.reduce((sum, node) => sum + rowsOf(node), 0) };
  });
}

function measures(cell) {
  return {
    cell,
    pitch: cell, // The height of a row.
    seam: cell >= 20 ? 3 : cell >= 12 ? 2 : cell >= 4 ? 1 : 0,
    gap: Math.min(14, Math.max(3, Math.round(cell * 0.7))),
    rackTitle: cell >= 6 ? TITLE - 4 : 0,
    nodeLabel: cell >= 24 ? 60 : 0,
  };
}

function arrange(shapes, sizes, width) {
  const { cell, pitch, gap, rackTitle, nodeLabel } = sizes;
  const blocks = shapes.map(({ block, columns }) => {
    const boxes = columns.map((column) => ({
      ...column,
      width: nodeLabel + column.cells * cell,
      height: (column.rack.name ? rackTitle : 0) + column.rows * pitch,
    }));
    const inside = flow(boxes, width - 2 * gap, gap);
    const top = block.name ? TITLE + gap / 2 : gap;
    return { block, columns: boxes, top, width: inside.width + 2 * gap, height: inside.height + top + gap };
  });
  return { ...sizes, blocks, ...flow(blocks, width, gap) };
}

/** Gives the boxes an x and a y, in lines as text has, and returns the room that they take. */
function flow(boxes, limit, gap) {
  let [x, y, width, height] = [0, 0, 0, 0];
  for (const box of boxes) {
    if (x && x + box.width > limit) [x, y] = [0, height + gap];
    Object.assign(box, { x, y });
    [width, height] = [Math.max(width, x + box.width), Math.max(height, y + box.height)];
    x += box.width + gap;
  }
  return { width, height };
}
