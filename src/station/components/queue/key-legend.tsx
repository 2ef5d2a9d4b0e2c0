const KEYS_BY_LABEL = { move: ['j', 'k'], scroll: ['f', 'b'], open: ['o'] };

/** Lists the shortcuts that have no button. */
export const KeyLegend = () => (
  <p className="key-legend">
    {Object.entries(KEYS_BY_LABEL).map(([label, keys]) => (
      <span key={label}>
        {keys.map((key) => (
          <kbd key={key}>{key}</kbd>
        ))}
        {label}
      </span>
    ))}
  </p>
);
