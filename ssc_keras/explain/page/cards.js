// The cards of clusters and of new groups.
const MAX_RELATED_CLUSTERS = 12;
const CARDS_PER_PAGE = 24;

const createSection = (heading, ...content) => [createElement("h4", {}, heading), content];
const createExamples = (inputIndices, textCount) => createRowList(findRows(inputIndices), rows.text ? textCount : 6)[0];

function createTerms(terms) {
  return createElement("div.terms", {}, terms.map((term) => createElement("bdi", {}, highlightQuery(term))));
}

// At the main level, link to the nearest cluster. At other levels, link to the overlapping main clusters.
function createRelatedLinks(cluster) {
  if (state.level === data.mainLevel) {
    const rival = cluster.rival >= 0 ? resolveCluster(cluster.rival) : cluster;
    return rival !== cluster && createElement("p.related", {}, "Nearest cluster", createClusterLink(rival));
  }
  const mainIndices = findOverlappingClusters([cluster.index], data.mainLevel);
  const links = mainIndices
    .slice(0, MAX_RELATED_CLUSTERS)
    .map((index) => createClusterLink(resolveCluster(index, data.mainLevel), data.mainLevel));
  const prefix = state.level < data.mainLevel ? "Contains the main clusters" : "Part of the main cluster";
  const omittedCount = mainIndices.length - links.length;
  return createElement("p.related", {}, prefix, links, omittedCount && ` and ${omittedCount} more`);
}

function createMarkerBars(markers) {
  const maxEffect = Math.max(...markers.map(({ effect }) => Math.abs(effect)), 3);
  const cells = markers.map(({ name, effect, foldChange, fractionExpressing }) => {
    const magnitude = Math.abs(effect);
    const style = `width: ${(100 * magnitude) / maxEffect}%`;
    const figures =
      foldChange === undefined
        ? `${effect > 0 ? "+" : "−"}${magnitude.toFixed(1)} sd`
        : `×${formatNumber(Number(foldChange.toPrecision(2)))}, in ${formatPercentage(fractionExpressing)}`;
    return [
      createElement("span", {}, highlightQuery(name)),
      createElement(effect < 0 ? "i.negative" : "i", { style }),
      createElement("small", {}, figures),
    ];
  });
  return createElement("div.markers", {}, cells);
}

// Return a drawing of the cluster's mean curve over the mean of all rows.
function createCurve(cluster) {
  const { overallMean } = data.curve;
  const [minimum, maximum] = getLevel().curveRange;
  const viewBox = `0 ${-maximum} ${overallMean.length - 1} ${maximum - minimum || 1}`;
  const curve = createSvgElement("svg", { class: "curve", viewBox, preserveAspectRatio: "none" });
  for (const values of [overallMean, cluster.curve]) {
    const points = values.map((y, x) => `${x},${-y}`).join(" ");
    curve.append(createSvgElement("polyline", { points }));
  }
  return curve;
}

function createCurveChart(cluster) {
  const { offset, scale, xTicks, xTitle } = data.curve;
  const [minimum, maximum] = getLevel().curveRange;
  const formatValue = (value) => (offset + scale * value).toLocaleString("en", { maximumSignificantDigits: 3 });
  const createTicks = (selector, ticks) => createElement(selector, {}, ticks.map((tick) => createElement("span", {}, tick)));
  return createElement(
    "div.curve-chart",
    {},
    createElement("small.y-title", {}, "mean value"),
    createTicks("small.y-ticks", [maximum, (minimum + maximum) / 2, minimum].map(formatValue)),
    createCurve(cluster),
    createTicks("small.x-ticks", xTicks),
    createElement("small.x-title", {}, xTitle),
  );
}

function createCardHeader(cluster, title) {
  const statistics = [formatCount(cluster.size, "row"), formatPercentage(cluster.size / data.rowCount)];
  if (cluster.size && state.level === data.mainLevel) statistics.push(`confidence ${cluster.confidence.toFixed(2)}`);
  return [
    createElement("h3", {}, title),
    createElement("small", {}, statistics.join(" · ")),
    cluster.isMerged && createElement("small.badge", {}, "merged"),
    cluster.splitInto && createElement("small.badge", {}, `to split in ${cluster.splitInto}`),
  ];
}

function createCardBody(cluster) {
  const { size, keywords, markers, exemplars, borderline } = cluster;
  const subject = markers?.[0]?.foldChange ? "Fold change, and rows expressing" : "Against the other rows";
  const markersHeading = cluster.isMerged ? `${subject}, for its largest part` : subject;
  return [
    keywords?.length && createTerms(keywords),
    size && cluster.curve && createSection("Mean curve; all rows in grey", createCurveChart(cluster)),
    !keywords?.length && markers?.length && createSection(markersHeading, createMarkerBars(markers)),
    size && data.groupings.map((grouping, index) => createSection(`By ${grouping.name}`, createBreakdown(cluster, index))),
    size && createSection("Typical", createExamples(exemplars, 3)),
    borderline?.length && createSection("Borderline", createExamples(borderline, 2)),
    createRelatedLinks(cluster),
  ];
}

function createCard(cluster) {
  const onclick = () => selectClusters([cluster.index]);
  const link = createElement("button.link", { onclick }, createSwatch(cluster), formatTitle(cluster));
  const suggestion = !hasName(cluster) && createElement("bdi.suggested-name", {}, cluster.suggestedName);
  const card = createElement("article.card.box", {}, createCardHeader(cluster, [link, suggestion]), createCardBody(cluster));
  return applyColor(card, cluster);
}

function renderCards(pageSize = CARDS_PER_PAGE) {
  const clusters = rankClusters();
  const count = formatCount(clusters.length, "cluster");
  setChildren("cards-note", search.matches ? `${count} with a match.` : "The largest come first.");
  setChildren("cards", paginateItems(clusters, pageSize, createElement("div"), createCard));
}

function createNewGroupCard(group, index) {
  const title = `New group ${index + 1}`;
  const subsetTitle = group.members.length < group.size ? `A sample of new group ${index + 1}` : title;
  const onclick = () => selectSubset({ title: subsetTitle, rows: findRows(group.members) });
  const nearest = group.nearest >= 0 && createClusterLink(resolveCluster(group.nearest));
  return createElement(
    "article.card.box",
    {},
    createElement("h3", {}, createElement("button.link", { onclick }, title)),
    createElement("small", {}, `${formatCount(group.size, "row")} · ${formatPercentage(group.size / data.rowCount)}`),
    group.keywords.length && createTerms(group.keywords),
    createSection("Typical", createExamples(group.exemplars, 3)),
    nearest && createElement("p.related", {}, "Nearest cluster", nearest),
  );
}

function renderNewGroups() {
  if (!data.newGroups.length) return;
  setChildren("new-group-cards", createElement("div", {}, data.newGroups.map(createNewGroupCard)));
  setChildren("update-command", createCommand(data.commands.update));
}
