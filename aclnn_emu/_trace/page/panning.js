// The wheel, a finger or a dragged mouse moves the strip sideways, and leaves the step as it is.

const DRAG_THRESHOLD = 6; // pixels; less is a click
const WHEEL_LINE = 30;
let draggedFrom = null;

function pan(distance) {
  view.shift = drawStrip(view.run, view.at, view.shift + distance);
}

byId("strip").addEventListener("wheel", (event) => {
  if (event.ctrlKey) return; // zooms the page
  event.preventDefault();
  const distance = Math.abs(event.deltaX) > Math.abs(event.deltaY) ? event.deltaX : event.deltaY;
  pan(distance * (event.deltaMode ? WHEEL_LINE : 1));
});
byId("strip").addEventListener("pointerdown", (event) => (draggedFrom = event.clientX));
byId("strip").addEventListener("pointermove", ({ buttons, clientX, currentTarget, pointerId }) => {
  if (!buttons) draggedFrom = null;
  if (draggedFrom === null) return;
  if (currentTarget.hasPointerCapture(pointerId) || Math.abs(clientX - draggedFrom) > DRAG_THRESHOLD) {
    currentTarget.setPointerCapture(pointerId);
    pan(draggedFrom - clientX);
    draggedFrom = clientX;
  }
});
