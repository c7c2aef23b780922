// The cluster on one canvas, since tens of thousands of elements would make the page crawl.

import { fill, find, h } from "./dom.js";
import { dot, tint } from "./format.js";
import { TITLE, cellAt, layOut, rowsOf } from "./layout.js";

const SMALLEST_TARGET = 8; // Pixels. A click on a smaller cell zooms in instead.
const theme = getComputedStyle(document.documentElement);
const [RAISED, FREE, TEXT, QUIET, BAD] = ["raised", "free", "text", "quiet", "bad"].map((name) =>
  theme.getPropertyValue(`--${name}`),
);

export class ClusterMap {
  #frame = find("#map .body");
  #canvas = find("#map canvas");
  #pen = this.#canvas.getContext("2d");
  #floor = { blocks: [] };
  #workload;
  #owners = [];
  #zoom = null; // The name of the only block to show.
  #plan;
  #targets = []; // What is drawn where: each block, and then its nodes.

  constructor(select) {
    new ResizeObserver(() => this.#draw()).observe(this.#frame);
    this.#canvas.onpointermove = (event) => this.#describe(event);
    this.#canvas.onpointerleave = () => (find("#tooltip").hidden = true);
    this.#canvas.onclick = (event) => {
      const { block, part } = this.#under(event);
      if (part && (this.#plan.cell >= SMALLEST_TARGET || this.#plan.blocks.length === 1)) select(this.#owner(part).key);
      else if (block && this.#plan.blocks.length > 1) this.#zoomTo(block.name);
    };
    find("#zoom-out").onclick = () => this.#zoomTo(null);
  }

  show(floor, workload) {
    if (floor === this.#floor && workload === this.#workload) return;
    [this.#floor, this.#workload] = [floor, workload];
    this.#owners = floor.owners.map(([key, queue]) => ({ key, colour: tint(key, queue), selected: key === workload }));
    this.#draw();
  }

  #zoomTo(name) {
    this.#zoom = name;
    find("#zoom-out").hidden = name === null;
    this.#draw();
  }

  #owner([index]) {
    return this.#owners[index];
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#frame;
    const blocks = this.#floor.blocks.filter((block) => [null, block.name].includes(this.#zoom));
    const plan = (this.#plan = layOut(blocks, width, height));
    this.#resize(width, Math.max(height, plan.height));
    this.#targets = [];
    const [left, top] = [(width - plan.width) >> 1, Math.max(0, height - plan.height) >> 1];
    if (!blocks.length) this.#text("No nodes", QUIET, width / 2 - 26, height / 2, width);
    for (const box of plan.blocks) this.#drawBlock(box, left + box.x, top + box.y);
  }

  #resize(width, height) {
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${height}px` });
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    this.#pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    this.#pen.textBaseline = "middle";
  }

  #drawBlock({ block, columns, top, width, height }, x, y) {
    const { cell, pitch, gap, rackTitle, nodeLabel } = this.#plan;
    this.#box(RAISED, 1, x, y, width, height, 7);
    this.#text(block.name, TEXT, x + gap, y + TITLE / 2 + gap / 3, width - 2 * gap);
    this.#targets.push({ block, x, y, width, height });
    for (const { rack, ...column } of columns) {
      const left = x + gap + column.x + nodeLabel;
      let row = Math.round(y + top + column.y);
      if (rack.name && rackTitle) {
        if (column.first) this.#text(rack.name, QUIET, left, row + rackTitle / 2 - 2, column.width - nodeLabel);
        row += rackTitle;
      }
      for (const node of column.nodes) {
        const target = { block, rack, node, x: left, y: row, width: column.cells * cell, height: rowsOf(node) * pitch };
        this.#drawNode(target);
        this.#targets.push(target);
        row += target.height;
      }
    }
  }

  #drawNode({ node, x, y, width }) {
    const { cell, pitch, seam, nodeLabel } = this.#plan;
    const [side, tall, radius] = [cell - seam, pitch - seam, cell >= 10 ? cell / 8 : 0];
    const ground = node.trouble ? [BAD, 0.35] : [FREE, 1];
    if (nodeLabel) this.#text(node.name, QUIET, x - 8, y + side / 2, nodeLabel - 8, "right");
    if (!node.gpus.length) {
      this.#box(...ground, x, y, width - seam, tall, radius);
      this.#box(QUIET, 0.6, x, y, (width - seam) * Math.min(1, node.cpu), tall, radius);
    }
    node.gpus.forEach(([parts], index) => {
      const [column, row] = cellAt(index);
      let left = x + column * cell;
      this.#box(...ground, left, y + row * pitch, side, tall, radius);
      for (const part of parts) {
        const [, idle, share = 1] = part;
        const { colour, selected } = this.#owner(part);
        const breadth = share < 1 && seam > 1 ? Math.max(1, side * share - 1) : side * share;
        this.#box(selected ? TEXT : colour, idle ? 0.4 : 1, left, y + row * pitch, breadth, tall, radius * share);
        left += side * share;
      }
    });
  }

  #box(colour, opacity, x, y, width, height, radius) {
    const pen = Object.assign(this.#pen, { fillStyle: colour, globalAlpha: opacity });
    if (!radius) return pen.fillRect(x, y, width, height);
    pen.beginPath();
    pen.roundRect(x, y, width, height, radius);
    pen.fill();
  }

  /** A name that is too long loses its start, since names in a cluster differ at the end. */
  #text(text, colour, x, y, room, textAlign = "left") {
    const pen = Object.assign(this.#pen, { fillStyle: colour, globalAlpha: 1, textAlign });
    while (text.length > 2 && pen.measureText(text).width > room) text = `…${text.slice(2)}`;
    pen.fillText(text, x, y);
  }

  #under({ offsetX, offsetY }) {
    const within = ({ x, y, width, height }) => offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + height;
    const target = this.#targets.findLast(within) ?? {};
    const { cell, pitch } = this.#plan;
    const [across, down] = [(offsetX - target.x) / cell, (offsetY - target.y) / pitch];
    const gpu = target.node?.gpus.find((_, index) => `${cellAt(index)}` === `${[across, down].map(Math.floor)}`);
    let rest = across % 1;
    return { ...target, gpu, part: gpu?.[0].find(([, , share = 1]) => (rest -= share) < 0) };
  }

  #describe(event) {
    const { block, rack, node, gpu, part } = this.#under(event);
    const tooltip = Object.assign(find("#tooltip"), { hidden: !node });
    this.#canvas.style.cursor = part ? "pointer" : block && this.#plan.blocks.length > 1 ? "zoom-in" : "";
    if (!node) return;
    const [parts, name, group] = gpu ?? [];
    fill(
      tooltip,
      h("b", node.name),
      h("p.quiet", [block.name, rack.name, `${Math.round(100 * node.cpu)}% of CPU`, node.trouble].filter(Boolean).join(" · ")),
      gpu && h("p.quiet", name || "This GPU", group && `, in group ${group}`, parts.length ? ":" : " is free"),
      parts?.map((each) => this.#holder(each)),
    );
    const left = Math.min(event.clientX + 16, innerWidth - tooltip.offsetWidth - 8);
    Object.assign(tooltip.style, { left: `${left}px`, top: `${event.clientY + 16}px` });
  }

  #holder(part) {
    const [, idle, , device] = part;
    const { key, colour } = this.#owner(part);
    return h("p", dot(colour), key, h("span.quiet", device && ` has ${device}`, idle && " (held)"));
  }
}
