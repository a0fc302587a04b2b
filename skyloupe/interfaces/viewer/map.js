// The image, and what is drawn on it. The map's y runs up, so it is minus the pixel's row.

import { address } from "./api.js";
import { byId, placeWords } from "./dom.js";
import * as ol from "./vendor/ol.js";

const flip = ([x, y]) => [x, -y];
const cornersOf = ([x1, y1, x2, y2]) => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];
const polygon = (corners) => new ol.Polygon([[...corners, corners[0]].map(flip)]);
const extentOf = ([x1, y1, x2, y2]) => [x1, -y2, x2, -y1];
const stroke = (color, width, lineDash) =>
  new ol.Style({ stroke: new ol.Stroke({ color, width, lineDash }) });
const outlined = (color, width, dash) => [stroke("#0008", width + 2), stroke(color, width, dash)];
const dot = (color, radius) =>
  new ol.Style({
    image: new ol.Circle({ radius, stroke: new ol.Stroke({ color, width: 2 }) }),
    geometry: (feature) => new ol.Point(ol.getCenter(feature.getGeometry().getExtent())),
  });

const EVIDENCE = outlined("#ffe01a", 2);
const CROWD = stroke("#ffd60a", 1.5);
const SPECK = [dot("#000a", 10), dot("#ffd60a", 9), ...EVIDENCE];
const SELECTED = outlined("#22e3ff", 3);
const AREA = outlined("#fff", 2, [8, 6]);
const PAST_AREA = stroke("#fff9", 1, [3, 4]);
const ADDED = outlined("#3ddc84", 1.5, [4, 4]);
const RULED_OUT = outlined("#ff5a5a", 1.5, [4, 4]);
const ownStyle = (feature) => feature.get("style");
const FEW = 30,
  MANY = 1000; // boxes
const SPECK_PX = 10,
  SCALE_PX = 120,
  MOST_ZOOM = 16;
const FLIGHT_MS = matchMedia("(prefers-reduced-motion)").matches ? 0 : 450;

export class ImageMap {
  #tiles = new ol.TileLayer({ preload: 2 });
  #heat = new ol.ImageLayer();
  #boxes = new ol.VectorSource();
  #area = new ol.VectorSource();
  #marks = new ol.VectorSource();
  #selected = new ol.VectorSource();
  #count = 0;
  #drawing = null;
  #layout = null;

  /** `onPick` gets the evidence that was clicked, or nothing. */
  constructor(onPick) {
    const style = (feature, resolution) => {
      const [x1, y1, x2, y2] = feature.get("evidence").box;
      const isSpeck = Math.max(x2 - x1, y2 - y1) / resolution < SPECK_PX;
      return this.#count > MANY ? CROWD : this.#count <= FEW && isSpeck ? SPECK : EVIDENCE;
    };
    this.map = new ol.Map({
      target: "map",
      controls: [],
      interactions: ol.interactions({
        altShiftDragRotate: false,
        pinchRotate: false,
        shiftDragZoom: false,
        doubleClickZoom: false,
      }),
      layers: [
        this.#tiles,
        this.#heat,
        new ol.VectorLayer({ source: this.#area, style: ownStyle }),
        new ol.VectorLayer({ source: this.#marks, style: ownStyle }),
        // Drawn as one picture, which stays smooth while a crowd is panned.
        new ol.VectorImageLayer({ source: this.#boxes, style, imageRatio: 1.5 }),
        new ol.VectorLayer({ source: this.#selected, style: SELECTED }),
      ],
    });
    this.map.on("click", ({ coordinate }) => this.#drawing || onPick(this.#evidenceAt(coordinate)));
    this.map.on("pointermove", ({ coordinate }) => {
      this.#showPosition(coordinate);
      byId("map").classList.toggle("pointing", Boolean(this.#evidenceAt(coordinate)));
    });
    this.map.on("postrender", () => this.#showScale());
    this.map.on("moveend", () => {
      if (!byId("map").matches(":hover")) this.#showPosition(this.map.getView().getCenter());
    });
    byId("zoom-in").onclick = () => this.#zoom(1);
    byId("zoom-out").onclick = () => this.#zoom(-1);
    byId("zoom-fit").onclick = () => this.#fit(this.#extent, FLIGHT_MS);
  }

  open(image, layout, onTileError) {
    this.#layout = layout;
    const extent = this.#extent;
    const projection = new ol.Projection({ code: "pixels", units: "pixels", extent });
    const resolutions = Array.from(
      { length: layout.levels },
      (_, z) => 2 ** (layout.levels - 1 - z),
    );
    const query = { image, version: layout.version };
    const source = new ol.ImageTileSource({
      projection,
      tileGrid: new ol.TileGrid({ extent, resolutions, tileSize: layout.tile_px }),
      url: (z, x, y) => address(`tiles/${layout.levels - 1 - z}/${x}/${y}`, query),
      transition: 100,
      zDirection: -1,
    });
    source.once("tileloaderror", onTileError);
    this.#tiles.setSource(source);
    this.#tiles.setExtent(extent);
    this.map.setView(
      new ol.View({
        projection,
        extent,
        constrainOnlyCenter: true,
        enableRotation: false,
        minResolution: 1 / MOST_ZOOM,
        maxResolution: Math.max(layout.width, layout.height) / 200,
      }),
    );
    this.map.updateSize();
    this.#fit(extent, 0);
  }

  showEvidence(evidence) {
    this.#count = evidence.length;
    this.#boxes.clear(true);
    this.#boxes.addFeatures(
      evidence.map(
        (one) =>
          new ol.Feature({ geometry: polygon(one.corners ?? cornersOf(one.box)), evidence: one }),
      ),
    );
  }

  /** The area of the next question, and that of the answer in sight. */
  showAreas(next, past) {
    this.#area.clear();
    for (const [corners, style] of [
      [past, PAST_AREA],
      [next, AREA],
    ]) {
      if (corners) this.#area.addFeature(new ol.Feature({ geometry: polygon(corners), style }));
    }
  }

  showMarks(marks) {
    this.#marks.clear();
    for (const mark of marks) {
      const [geometry, style] = [polygon(cornersOf(mark.box)), mark.right ? ADDED : RULED_OUT];
      this.#marks.addFeature(new ol.Feature({ geometry, style, evidence: mark }));
    }
  }

  showHeat(url) {
    this.#heat.setSource(url && new ol.ImageStatic({ url, imageExtent: this.#extent }));
  }

  select(evidence) {
    this.#selected.clear();
    const corners = evidence && (evidence.corners ?? cornersOf(evidence.box));
    if (corners) this.#selected.addFeature(new ol.Feature(polygon(corners)));
  }

  flyTo(box) {
    const margin = Math.max(box[2] - box[0], box[3] - box[1], 40) * 1.2;
    this.#fit(ol.buffer(extentOf(box), margin), FLIGHT_MS);
  }

  /** Moves only if none of the evidence is in sight. */
  reveal(evidence) {
    const sight = this.map.getView().calculateExtent();
    if (evidence.length && !this.#boxes.getFeaturesInExtent(sight).length) {
      this.#fit(this.#extent, FLIGHT_MS);
    }
  }

  /** Lets the user draw one shape, whose corners go to `onDrawn`. With no shape, stops that. */
  draw(shape, onDrawn) {
    this.map.removeInteraction(this.#drawing);
    this.#drawing = null;
    byId("map").classList.toggle("drawing", Boolean(shape));
    byId("map").onkeydown = null;
    if (!shape) return;
    const finish = (drawn) => onDrawn(drawn.getCoordinates()[0].slice(0, -1).map(flip));
    const box = { type: "Circle", geometryFunction: ol.createBox(), freehand: true };
    const tool = new ol.Draw({ ...(shape === "polygon" ? { type: "Polygon" } : box), style: AREA });
    tool.on("drawend", ({ feature }) => finish(feature.getGeometry()));
    this.map.addInteraction((this.#drawing = tool));
    byId("map").onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would also submit the form that gets the focus
      if (tool.getOverlay().getSource().getFeatures().length > 1) return tool.finishDrawing();
      const sight = this.map.getView().calculateExtent();
      const middle = ol.buffer(
        [...ol.getCenter(sight), ...ol.getCenter(sight)],
        (sight[3] - sight[1]) / 6,
      );
      finish(polygon(cornersOf(shape === "object" ? middle : sight).map(flip)));
    };
  }

  get #extent() {
    return [0, -this.#layout.height, this.#layout.width, 0];
  }

  #fit(extent, duration) {
    this.map.getView().fit(extent, { duration, padding: [16, 16, 16, 16] });
  }

  #zoom(steps) {
    const view = this.map.getView();
    view.animate({ zoom: view.getZoom() + steps, duration: FLIGHT_MS / 2 });
  }

  /** The smallest box that is under a point, or nearly so. */
  #evidenceAt([x, y]) {
    const near = ol.buffer([x, y, x, y], 4 * this.map.getView().getResolution());
    const rank = (shape) => shape.getArea() * (shape.intersectsCoordinate([x, y]) ? 1 : 1e6);
    const found = [this.#marks, this.#boxes].flatMap((source) => source.getFeaturesInExtent(near));
    found.sort((a, b) => rank(a.getGeometry()) - rank(b.getGeometry()));
    return found[0]?.get("evidence");
  }

  #showScale() {
    if (!this.#layout) return;
    const metres = this.#layout.metres_across;
    const perScreenPixel = this.map.getView().getResolution() * (metres ?? 1);
    const most = perScreenPixel * SCALE_PX;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = +([5, 2, 1].find((step) => step * power <= most) * power).toPrecision(1);
    const inMetres = length >= 1000 ? `${length / 1000} km` : `${length} m`;
    byId("scale").textContent = metres ? inMetres : `${length} px`;
    byId("scale").style.width = `${length / perScreenPixel}px`;
  }

  #showPosition(coordinate) {
    if (!this.#layout) return;
    const [x, y] = flip(coordinate);
    const { width, height, lonlats } = this.#layout;
    const isInside = x >= 0 && y >= 0 && x <= width && y <= height;
    const lonlat = isInside && lonlats && between(lonlats, x / width, y / height);
    const pixel = `x ${Math.floor(x)}, y ${Math.floor(y)}`;
    byId("position").textContent = lonlat ? placeWords(lonlat) : isInside ? pixel : "";
  }
}

/** Bilinear, in a square grid of longitudes and latitudes; null near a point off the Earth. */
function between(grid, across, down) {
  const cells = grid.length - 1;
  const [column, row] = [across, down].map((share) =>
    Math.min(Math.floor(share * cells), cells - 1),
  );
  const [u, v] = [across * cells - column, down * cells - row];
  const corners = [row, row + 1].flatMap((r) => grid[r].slice(column, column + 2));
  if (corners.includes(null)) return null;
  const weights = [(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v];
  const wrapped = (degrees) => ((degrees + 540) % 360) - 180;
  const mean = (value) => corners.reduce((sum, corner, n) => sum + weights[n] * value(corner), 0);
  const [start] = corners[0];
  return [wrapped(start + mean(([lon]) => wrapped(lon - start))), mean(([, lat]) => lat)];
}
